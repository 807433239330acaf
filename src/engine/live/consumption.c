#include "engine/live/consumption.h"

#include "base/io.h"

/* Init's own time is ours, and not the sandbox's. */
static uint64_t ticks_of(const char *stat, bool is_init)
{
    enum { UTIME = 14, CUTIME = 16, CSTIME = 17 };
    uint64_t ticks = 0;
    const char *at = strrchr(stat, ')');
    for (int field = 3; at && field <= CSTIME && (at = strchr(at + 1, ' ')); field++)
        ticks += field >= (is_init ? CUTIME : UTIME) ? strtoull(at, NULL, 10) : 0;
    return ticks;
}

static uint64_t memory_of(int proc, const char *pid, buffer *text)
{
    static const char label[] = "\nPss:";
    const char *line = read_file(proc, SHORT_TEXT("%s/smaps_rollup", pid), text) < 0
                           ? NULL
                           : strstr(text->at, label);
    return line ? strtoull(line + strlen(label), NULL, 10) << 10 : 0;
}

struct consumption consumption_of(const struct jail *jail, bool with_memory)
{
    struct consumption sum = {0};
    auto_strings string_list names = {0};
    auto_vec buffer text = {0};
    uint64_t ticks = 0;
    auto_fd int proc = jail->init ? open_in_root(jail->root, "/proc", O_DIRECTORY) : -1;
    if (proc >= 0)
        list_subdirs(proc, &names);
    vec_each(name, &names) {
        long pid = strtol(*name, NULL, 10);
        if (pid < 1 || read_file(proc, SHORT_TEXT("%ld/stat", pid), &text) < 0)
            continue;
        ticks += ticks_of(text.at, pid == 1);
        sum.processes += pid > 1;
        sum.memory += pid > 1 && with_memory ? memory_of(proc, *name, &text) : 0;
    }
    sum.cpu_time = (double)ticks / (double)sysconf(_SC_CLK_TCK);
    return sum;
}
