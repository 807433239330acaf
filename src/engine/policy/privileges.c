#include "engine/policy/privileges.h"

#include <sys/syscall.h>

#include "base/fields.h"
#include "base/host.h"
#include "base/io.h"

static void note(struct refusals *refusals, pid_t task, const char *what, const char *advice)
{
    auto_vec buffer name = {0};
    if (read_file(AT_FDCWD, SHORT_TEXT("/proc/%d/comm", task), &name) == 0)
        refusals_note(refusals, "privilege",
                      SHORT_TEXT("%.*s %s", (int)strcspn(name.at, "\n"), name.at, what), advice, 1);
}

static bool is_set_user_id(pid_t task)
{
    struct stat program;
    return stat(SHORT_TEXT("/proc/%d/exe", task), &program) == 0 && program.st_mode & S_ISUID;
}

void privileges_serve(struct refusals *refusals, struct reported_call *call)
{
    if (call->data.nr != SYS_prctl) {
        note(refusals, call->task, "may not make a namespace",
             "the program's way to turn its own sandbox off, such as --no-sandbox");
        call_refuse(call, EPERM);
        return;
    }
    if (!host.allows_setuid && is_set_user_id(call->task))
        note(refusals, call->task, "cannot become root",
             host_has_all_ids() ? "exec --user root, or an image and --setuid"
                                : "--image, in which you are root");
    call_allow(call);
}

void privileges_note_exit(struct confinement *confinement, struct instance *live, int exit_code)
{
    struct watch *watch = &live->files.watch;
    watch_read(watch);
    if (exit_code && watch->saw_signing && !field_flag(confinement->policy, "ssh_agent"))
        refusals_note(&confinement->refusals, "key",
                      "your keys are hidden, so nothing can be signed with them",
                      "--ssh-agent for an ssh key, or git's --no-gpg-sign", 1);
    watch->saw_signing = false;
}
