/* The input is what a client sends. */
#include <sys/socket.h>

#include "base/io.h"
#include "base/message.h"
#include "base/text.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) < 0 ||
        write(ends[0], data, size) < 0)
        abort();
    auto_message struct message message = {0};
    auto_vec string_list strings = {0};
    int result = message_await(ends[1], &message);
    unpack_strings(&message.bytes, &strings);
    vec_each(text, &strings)
        json_decref(must(printable_json(*text)));
    message_reply(ends[1], result, &message);
    close(ends[0]);
    close(ends[1]);
    return 0;
}
