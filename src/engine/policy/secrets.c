#include "engine/policy/secrets.h"

#include <sys/sendfile.h>

#include "base/host.h"
#include "base/io.h"
#include "base/secret.h"
#include "store/store.h"

void secrets_recall(struct gateway *gateway, const struct volume_set *volumes)
{
    if (!volumes->count)
        return;
    gateway->values = open_at(volumes->store->sandbox_dir, SANDBOX_SECRETS, O_RDONLY);
    if (gateway->values == -ENOENT)
        gateway->values = open_at(volumes->dir, VOLUME_SET_SECRETS, O_RDONLY);
}

const char *secrets_shown_dir(const struct gateway *gateway, const struct location *location)
{
    static char path[PATH_MAX];
    if (!gateway_has_files(gateway))
        return NULL;
    if (mkdirat(location->dir, SANDBOX_PROXY, 0700) == 0)
        fchmodat(location->dir, SANDBOX_PROXY, 0755, 0);
    return format_into(path, sizeof path, "%s/" HOME_SANDBOXES "/%s/" SANDBOX_PROXY, host.store,
                       location->name);
}

static int store_values(int dir, const char *name, int values)
{
    auto_fd int fd = open_at(dir, name, O_WRONLY | O_CREAT | O_EXCL);
    if (fd < 0)
        return fd == -EEXIST ? 0 : fd;
    ssize_t copied;
    for (off_t at = 0; (copied = sendfile(fd, values, &at, 1 << 20)) > 0;)
        ;
    return copied < 0 || fsync(fd) < 0 ? fail_errno("store the secrets") : 0;
}

int secrets_store_own(const struct location *location, int values)
{
    TRY(remove_tree(location->dir, SANDBOX_SECRETS)); /* a link to its parent's */
    return store_values(location->dir, SANDBOX_SECRETS, values);
}

int secrets_install(struct gateway *gateway, const struct location *location,
                    const struct volume_set *volumes)
{
    if (gateway->is_furnished || !gateway_has_files(gateway))
        return 0;
    auto_fd int values = take_fd(&gateway->values);
    if (values >= 0)
        TRY(store_values(volumes->dir, VOLUME_SET_SECRETS, values));
    auto_fd int dir = open_dir(location->dir, SANDBOX_PROXY);
    TRY(dir);
    return gateway_furnish(gateway, dir);
}
