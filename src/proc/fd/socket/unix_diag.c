#include "proc/fd/socket/unix_diag.h"

#include "base/error.h"
#include "proc/fd/socket/socket.h"

#include <linux/rtnetlink.h>

void unix_diag_free(struct unix_diag *diag)
{
    vec_free(&diag->messages);
    index_free(&diag->by_inode);
}

static int take(struct unix_diag *diag, const struct jail *jail)
{
    struct unix_diag_req request = {AF_UNIX, .udiag_states = UINT32_MAX,
                                    .udiag_show =
                                        UDIAG_SHOW_PEER | UDIAG_SHOW_RQLEN | UDIAG_SHOW_ICONS};
    TRY(socket_diagnose(jail, &request, sizeof request, true, &diag->messages));
    for (size_t at = 0; at < diag->messages.count;) {
        const struct nlmsghdr *header = (const void *)(diag->messages.at + at);
        const struct unix_diag_msg *message = NLMSG_DATA(header);
        if (message->udiag_ino)
            index_put(&diag->by_inode, message->udiag_ino, at + 1);
        at += NLMSG_ALIGN(header->nlmsg_len);
    }
    return 0;
}

static void read_field(const struct rtattr *field, struct diagnosis *found)
{
    const uint32_t *words = RTA_DATA(field);
    if (field->rta_type == UNIX_DIAG_PEER) {
        found->peer = *words;
    } else if (field->rta_type == UNIX_DIAG_RQLEN) {
        memcpy(&found->queues, words, sizeof found->queues);
    } else if (field->rta_type == UNIX_DIAG_SHUTDOWN) {
        found->shutdown = *(const uint8_t *)words;
    } else if (field->rta_type == UNIX_DIAG_ICONS) {
        found->callers.at = words;
        found->callers.count = RTA_PAYLOAD(field) / sizeof *words;
    }
}

int unix_diag_find(struct unix_diag *diag, const struct jail *jail, ino_t inode,
                   struct diagnosis *found)
{
    if (!diag->messages.count)
        TRY(take(diag, jail));
    size_t place = inode ? index_get(&diag->by_inode, (uint32_t)inode) : 0;
    if (!place)
        return fail(-ENOENT, "the kernel does not describe it");
    const struct nlmsghdr *header = (const void *)(diag->messages.at + place - 1);
    const struct unix_diag_msg *message = NLMSG_DATA(header);
    *found = (struct diagnosis){.state = message->udiag_state};
    size_t left = NLMSG_PAYLOAD(header, sizeof *message);
    for (const struct rtattr *field = (const void *)(message + 1); RTA_OK(field, left);
         field = RTA_NEXT(field, left))
        read_field(field, found);
    return 0;
}
