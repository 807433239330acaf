#include "daemon/images.h"

#include "base/fields.h"
#include "base/io.h"
#include "daemon/requests.h"
#include "fs/oci/image.h"
#include "fs/oci/image_export.h"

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

int serve_image_export(const struct message *request, struct message *reply)
{
    (void)reply;
    return request->fd_count ? image_export(field_text(request->body, "name"), request->fds[0])
                             : fail(-EBADMSG, "malformed request: it needs a file");
}

static int commit_image(struct request *request, void *checkpoint, buffer *findings)
{
    (void)findings;
    return sandbox_commit_image(request->sandbox, checkpoint,
                                field_text(request->in.body, "image"));
}

int serve_commit_image(struct request *request)
{
    struct sandbox *sandbox = request->sandbox;
    struct checkpoint *checkpoint = NULL;
    struct checkpoint_options options = {"image commit", .files_only = true, .automatic = true};
    const char *name = NULL, *image;
    TRY(message_unpack(&request->in, "{s?s ss}", "checkpoint", &name, "image", &image));
    TRY(image_name_check(image));
    if (!sandbox->volumes.view.image.count)
        return fail(-ENOTSUP,
                    "its system is the host's; create it with --image, or save a template");
    if (!name)
        TRY(sandbox_checkpoint(sandbox, &options, &checkpoint));
    TRY(sandbox_open_checkpoint(sandbox, name ? name : SHORT_TEXT("%s", checkpoint->id), NULL,
                                &checkpoint));
    return request_defer_to_child(request, (struct child_work){commit_image, checkpoint, 0},
                                  (struct sequel){0});
}
