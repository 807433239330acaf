/* Asks the kernel what is at the other end of a TCP connection. A socket that no process holds has
 * no inode: it either waits to be accepted or has been closed. */
#include <linux/inet_diag.h>
#include <linux/netlink.h>

#include "proc/fd/socket/tcp.h"

enum peer inet_find_peer(const struct jail *jail, const struct address *local,
                         const struct address *remote)
{
    struct sockaddr_in6 theirs = inet_unified(remote), ours = inet_unified(local);
    bool four = IN6_IS_ADDR_V4MAPPED(&theirs.sin6_addr);
    struct inet_diag_req_v2 request = {
        four ? AF_INET : AF_INET6, IPPROTO_TCP, .idiag_states = UINT32_MAX,
        .id = {theirs.sin6_port, ours.sin6_port,
               .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}};
    memcpy(request.id.idiag_src, theirs.sin6_addr.s6_addr + (four ? 12 : 0), four ? 4 : 16);
    memcpy(request.id.idiag_dst, ours.sin6_addr.s6_addr + (four ? 12 : 0), four ? 4 : 16);
    auto_vec buffer reply = {0};
    if (socket_diagnose(jail, &request, sizeof request, false, &reply) < 0)
        return PEER_NONE;
    const struct inet_diag_msg *found = NLMSG_DATA(reply.at);
    if (found->idiag_state == LISTENING || found->idiag_state == SYN_RECEIVED)
        return PEER_NONE;
    if (found->idiag_inode)
        return PEER_OPEN;
    return found->idiag_state == ESTABLISHED || found->idiag_state == CLOSE_WAIT ? PEER_UNACCEPTED
                                                                                 : PEER_CLOSED;
}
