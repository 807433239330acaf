#include "agent/stand_in.h"

#include <poll.h>
#include <sys/socket.h>

#include "base/fields.h"
#include "base/io.h"
#include "base/resources.h"

/* The directory comes first, and then the user. */
static bool names_user(const buffer *strings)
{
    size_t at = strings->count ? strnlen(strings->at, strings->count) + 1 : 0;
    return at >= strings->count || strings->at[at];
}

/* It gets no more than the stand-in has, and cannot be pinned. */
static int confine_command(struct message *request, int socket, bool merges_output)
{
    static const char *const passed[] = {"arguments", "settings", "umask", "size"};
    struct ucred peer;
    struct resources own;
    json_auto_t *asked = request->body;
    request->body = json_pack("{ss ss sb sb}", "verb", "exec", "mode", "attached", "tool", true,
                              "merged", merges_output);
    for (size_t i = 0; i < COUNT(passed); i++)
        json_object_set(request->body, passed[i], json_object_get(asked, passed[i]));
    if (names_user(&request->bytes) ||
        getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0)
        return fail(-EPERM, "an agent's command runs as the agent's user");
    resources_of(peer.pid, &own);
    return json_object_set_new(request->body, "resources", resources_json(&own));
}

static int confine(struct message *request, int socket, bool merges_output)
{
    const char *verb = field_text(request->body, "verb");
    if (!request->fd_count && strcmp(verb, "exec") == 0)
        return confine_command(request, socket, merges_output);
    return !request->fd_count && (strcmp(verb, "release") == 0 || strcmp(verb, "resize") == 0)
               ? 0
               : fail(-EPERM, "a stand-in can only run a command");
}

static int pass_request(int from, int keeper, bool merges_output)
{
    auto_message struct message request = {0};
    TRY(message_receive(from, &request));
    int result = confine(&request, from, merges_output);
    return result < 0 ? message_reply(from, result, NULL) : message_send(keeper, &request);
}

static int pass_reply(int keeper, int to)
{
    auto_message struct message reply = {0};
    TRY(message_receive(keeper, &reply));
    return message_send(to, &reply);
}

int stand_in_serve(deltabox *sandbox, int socket, bool merges_output)
{
    auto_fd int keeper = handle_take_connection(sandbox);
    TRY(keeper);
    struct pollfd ends[] = {{.fd = socket, .events = POLLIN}, {.fd = keeper, .events = POLLIN}};
    while (TEMP_FAILURE_RETRY(poll(ends, COUNT(ends), -1)) > 0)
        TRY(ends[1].revents ? pass_reply(keeper, socket)
                            : pass_request(socket, keeper, merges_output));
    return fail_errno("wait");
}
