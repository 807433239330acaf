#include "engine/jobs/foreground.h"

#include <signal.h>
#include <sys/pidfd.h>

#include "base/io.h"
#include "proc/memory/holder.h"

/* Each takes a descriptor. Any others get their signal all the same. */
enum { REMEMBERED_MAX = 256, WALKED_MAX = 65536 };

typedef __typeof__((struct foreground){0}.earlier) pids;

static int open_process(int proc, pid_t pid)
{
    return open_dir(proc, SHORT_TEXT("%d", pid));
}

static void add_children(int process, pids *children)
{
    auto_fd int tasks = open_dir(process, "task");
    auto_strings string_list names = {0};
    auto_vec buffer text = {0};
    list_dir(tasks, &names);
    vec_each(name, &names) {
        if (read_file(tasks, SHORT_TEXT("%s/children", *name), &text) < 0)
            continue;
        char *at = text.at;
        for (pid_t pid; (pid = (pid_t)strtol(at, &at, 10)) > 0;)
            vec_push(children, pid);
    }
}

void foreground_begin(struct foreground *foreground, int proc, pid_t repl)
{
    auto_fd int process = open_process(proc, repl);
    foreground_free(foreground);
    add_children(process, &foreground->earlier);
}

static bool is_spared(const struct foreground *foreground, pid_t pid, int process)
{
    auto_vec buffer name = {0};
    vec_each(each, &foreground->earlier)
        if (*each == pid)
            return true;
    return read_file(process, "comm", &name) < 0 || strcmp(name.at, HOLDER_NAME "\n") == 0;
}

void foreground_signal(struct foreground *foreground, int proc, pid_t repl, int signal)
{
    auto_fd int leader = open_process(proc, repl);
    auto_vec pids found = {0};
    add_children(leader, &found);
    vec_each(process, &foreground->signalled)
        add_children(*process, &found);
    size_t before = foreground->signalled.count;
    for (size_t i = 0; i < found.count && i < WALKED_MAX; i++) {
        auto_fd int process = open_process(proc, found.at[i]);
        if (is_spared(foreground, found.at[i], process))
            continue;
        add_children(process, &found);
        pidfd_send_signal(process, signal, NULL, 0);
        if (foreground->signalled.count < REMEMBERED_MAX)
            vec_push(&foreground->signalled, take_fd(&process));
    }
    for (size_t i = 0; i < before; i++)
        pidfd_send_signal(foreground->signalled.at[i], signal, NULL, 0);
}

void foreground_tell_repl(int proc, pid_t repl, int signal)
{
    auto_fd int process = open_process(proc, repl);
    pidfd_send_signal(process, signal, NULL, 0);
}

void foreground_free(struct foreground *foreground)
{
    vec_free(&foreground->earlier);
    fd_list_close(&foreground->signalled);
}
