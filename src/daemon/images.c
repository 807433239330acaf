#include "daemon/images.h"

#include "base/error.h"
#include "fs/oci/image.h"

int serve_image(const struct message *request, struct message *reply)
{
    const char *name = NULL;
    TRY(message_unpack(request, "{s?s}", "name", &name));
    if (name)
        return request->fd_count ? image_import(request->fds[0], name) : image_remove(name);
    json_t *list = json_array();
    reply->body = json_pack("{so}", "list", list);
    return image_list(list);
}
