#include "net/ssh_agent.h"

#include <arpa/inet.h>

#include "base/io.h"

/* A message is its length in 32 bits, its type, and the rest. The limit is OpenSSH's. */
enum { TYPE_AT = 4, MESSAGE_MAX = 256 << 10 };
enum { FAILURE = 5, REQUEST_IDENTITIES = 11, SIGN_REQUEST = 13 };

static bool receive(int fd, buffer *message)
{
    uint32_t length;
    if (recv(fd, &length, sizeof length, MSG_WAITALL) != sizeof length || !length ||
        ntohl(length) > MESSAGE_MAX)
        return false;
    message->count = 0;
    buffer_add(message, &length, sizeof length);
    vec_reserve(message, ntohl(length));
    message->count += ntohl(length);
    return recv(fd, message->at + TYPE_AT, ntohl(length), MSG_WAITALL) == ntohl(length);
}

/* By this extension ssh names the server, which keys that are bound to destinations need. */
static bool is_allowed(const buffer *message)
{
    static const char bind[] = "\x1b\0\0\0\x18session-bind@openssh.com";
    const char *type = message->at + TYPE_AT;
    return *type == REQUEST_IDENTITIES || *type == SIGN_REQUEST ||
           (message->count >= TYPE_AT + sizeof bind && memcmp(type, bind, sizeof bind - 1) == 0);
}

void ssh_agent_relay(int inside, int agent)
{
    static const char refusal[] = {0, 0, 0, 1, FAILURE};
    auto_vec buffer message = {0};
    fcntl(agent, F_SETFL, 0);
    for (bool is_open = true; is_open && receive(inside, &message);)
        is_open = !is_allowed(&message) ? write_all(inside, refusal, sizeof refusal) == 0
                                        : write_all(agent, message.at, message.count) == 0 &&
                                              receive(agent, &message) &&
                                              write_all(inside, message.at, message.count) == 0;
}
