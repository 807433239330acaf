#include "client/verb.h"

#include <sys/mman.h>

#include "base/io.h"
#include "client/handle.h"
#include "client/launch.h"

/* A failure is the last line that the command prints. */
static int judge(int end, int errors)
{
    static const char prefix[] = "deltabox: ";
    auto_vec buffer text = {0};
    TRY(read_whole(errors, &text));
    if (text.count)
        text.at[text.count - 1] = 0;
    const char *last = strrchr(text.at, '\n') ? strrchr(text.at, '\n') + 1 : text.at;
    if (end && strncmp(last, prefix, strlen(prefix)) == 0)
        return fail(-EIO, "%s", last + strlen(prefix));
    if (end != PROGRAM_FAILED && strncmp(last, prefix, strlen(prefix)) == 0)
        notify("%s", last + strlen(prefix));
    return end == PROGRAM_FAILED ? fail(-EIO, "the deltabox command was killed") : 0;
}

int verb_run(const char *store, const char *const *argv, buffer *output)
{
    auto_free char *home = format_string("DELTABOX_HOME=%s", store);
    auto_vec string_list environment = {0};
    vec_push(&environment, home);
    for (char **each = environ; each && *each; each++)
        vec_push(&environment, *each);
    vec_push(&environment, NULL);
    auto_fd int null = open_at(AT_FDCWD, "/dev/null", O_RDONLY);
    auto_fd int printed = memfd_create("output", MFD_CLOEXEC);
    auto_fd int errors = memfd_create("errors", MFD_CLOEXEC);
    if (null < 0 || printed < 0 || errors < 0)
        return fail_errno("run %s", argv[1]);
    int end = program_run(argv, environment.at, (int[]){null, printed, errors});
    TRY(end);
    TRY(read_whole(printed, output));
    return judge(end, errors);
}
