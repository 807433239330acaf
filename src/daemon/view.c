/* What the follower of a view asks for, a few times a second. */
#include "base/io.h"
#include "daemon/requests.h"

/* While the epoch is the same, every change of a file goes through the mounts of this root. */
int serve_view(struct request *request)
{
    const struct instance *live = request->sandbox->live;
    request->out.body = json_pack("{si sI}", "pid", getpid(), "epoch", (json_int_t)live->serial);
    if (!live->jail.init)
        return 0;
    TRY(request->out.fds[0] = open_at(live->jail.root, ".", O_PATH));
    request->out.fd_count = 1;
    return 0;
}
