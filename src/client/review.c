/* Diff and commit, which the command does: they keep state for the whole process, and run git. */
#include "base/error.h"
#include "base/io.h"
#include "client/handle.h"
#include "client/launch.h"

#include <fcntl.h>
#include <sys/mman.h>

typedef VEC(const char *) argument_list;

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
    return end == PROGRAM_FAILED ? fail(-EIO, "the deltabox command was killed") : 0;
}

static int run(const deltabox *sandbox, const char *const *argv, buffer *output)
{
    auto_free char *store = format_string("DELTABOX_HOME=%s", sandbox->store);
    auto_vec string_list environment = {0};
    vec_push(&environment, store);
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

int deltabox_diff(deltabox *sandbox, const char *from, const char *to,
                  struct deltabox_output *patch)
{
    const char *argv[] = {"deltabox", "diff", "--", sandbox->name, from ? from : "base", to, NULL};
    buffer output = {0};
    int result = run(sandbox, argv, &output);
    if (result < 0)
        return vec_free(&output), result;
    *patch = (struct deltabox_output){output.at, output.count, false};
    return 0;
}

int deltabox_commit(deltabox *sandbox, const char *const *paths, bool dry_run, char **json)
{
    auto_vec argument_list argv = {0};
    const char *start[] = {"deltabox", "commit",     "--json", dry_run ? "--dry-run" : NULL,
                           "--",       sandbox->name};
    for (size_t i = 0; i < COUNT(start); i++)
        if (start[i])
            vec_push(&argv, start[i]);
    for (; paths && *paths; paths++)
        vec_push(&argv, *paths);
    vec_push(&argv, NULL);
    buffer output = {0};
    int result = run(sandbox, argv.at, &output);
    /* Only a conflict fails with a report. */
    if (!output.count)
        return vec_free(&output), result < 0 ? result : fail(-EIO, "the commit gave no report");
    *json = output.at;
    return result < 0 ? -EEXIST : 0;
}
