#include "proc/ptrace/status.h"

#include "base/host.h"
#include "base/io.h"

/* Fields are asked for in the order of the file. */
static const char *field(const char **at, const char *key)
{
    const char *found = strstr(*at, key);
    return found ? *at = found + strlen(key) : "\n";
}

static uint64_t number(const char **at, const char *key, int base)
{
    return strtoull(field(at, key), NULL, base);
}

static size_t numbers(const char *at, unsigned *values, size_t room)
{
    size_t count = 0;
    for (char *end; *(at += strspn(at, " \t")) >= '0' && *at <= '9'; at = end, count++) {
        unsigned value = (unsigned)strtoul(at, &end, 10);
        if (count < room)
            values[count] = value;
    }
    return count;
}

static pid_t innermost(const char **at, const char *key)
{
    unsigned ids[33] = {0};
    size_t count = numbers(field(at, key), ids, COUNT(ids));
    return count ? (pid_t)ids[count - 1] : 0;
}

int status_read(int status_fd, struct status *status)
{
    static buffer text;
    TRY(read_one_record(status_fd, &text));
    *status = (struct status){0};
    struct credentials *credentials = &status->credentials;
    const char *at = text.at, *name = field(&at, "Name:\t");
    format_into(status->name, sizeof status->name, "%.*s", (int)strcspn(name, "\n"), name);
    status->umask = (unsigned)number(&at, "\nUmask:", 8);
    status->state = *field(&at, "\nState:\t");
    status->parent = (pid_t)number(&at, "\nPPid:", 10);
    numbers(field(&at, "\nUid:"), credentials->uids, 4);
    numbers(field(&at, "\nGid:"), credentials->gids, 4);
    const char *groups = field(&at, "\nGroups:");
    /* Rootless, ids are fixed, and these are not the ones seen inside. */
    if (host_has_all_ids())
        credentials->group_count = numbers(groups, credentials->groups, GROUPS_MAX);
    status->pid = innermost(&at, "\nNSpid:");
    status->process_group = innermost(&at, "\nNSpgid:");
    status->session = innermost(&at, "\nNSsid:");
    status->resident_kilobytes = number(&at, "\nRssAnon:", 10);
    status->threads = (unsigned)number(&at, "\nThreads:", 10);
    status->ignored = number(&at, "\nSigIgn:", 16);
    status->caught = number(&at, "\nSigCgt:", 16);
    credentials->inheritable = number(&at, "\nCapInh:", 16);
    credentials->permitted = number(&at, "\nCapPrm:", 16);
    credentials->effective = number(&at, "\nCapEff:", 16);
    credentials->bounding = number(&at, "\nCapBnd:", 16);
    credentials->ambient = number(&at, "\nCapAmb:", 16);
    status->no_new_privs = number(&at, "\nNoNewPrivs:", 10);
    status->seccomp_filters = (unsigned)number(&at, "\nSeccomp_filters:", 10);
    return 0;
}

bool status_is_quiet(int proc_dir, pid_t host_id)
{
    static buffer text;
    auto_fd int fd = open_at(proc_dir, SHORT_TEXT("task/%d/status", host_id), O_RDONLY);
    if (fd < 0 || read_one_record(fd, &text) < 0)
        return false;
    const char *at = text.at;
    return *field(&at, "\nState:\t") == 'S' && !number(&at, "\nTracerPid:", 10) &&
           !number(&at, "\nSigPnd:", 16) && !number(&at, "\nShdPnd:", 16);
}

enum { STAT_FIELDS = 53 };

/* Numbered as in proc(5). */
static int stat_read(int proc_dir, const char *name, uint64_t fields[STAT_FIELDS])
{
    auto_vec buffer text = {0};
    TRY(read_file(proc_dir, name, &text));
    const char *at = strrchr(text.at, ')');
    for (int i = 3; i < STAT_FIELDS; i++) {
        at = at ? strchr(at + 1, ' ') : NULL;
        fields[i] = at ? strtoull(at, NULL, 10) : 0;
    }
    return 0;
}

int status_last_cpu(int proc_dir, pid_t host_id)
{
    enum { PROCESSOR = 39 };
    uint64_t fields[STAT_FIELDS];
    TRY(stat_read(proc_dir, SHORT_TEXT("task/%d/stat", host_id), fields));
    return (int)fields[PROCESSOR];
}

int64_t status_cpu_us(int proc_dir)
{
    enum { USER = 14, SYSTEM, CHILDREN_USER, CHILDREN_SYSTEM };
    uint64_t fields[STAT_FIELDS];
    TRY(stat_read(proc_dir, "stat", fields));
    uint64_t ticks =
        fields[USER] + fields[SYSTEM] + fields[CHILDREN_USER] + fields[CHILDREN_SYSTEM];
    return (int64_t)ticks * 1000000 / sysconf(_SC_CLK_TCK);
}

int status_terminal(int proc_dir)
{
    enum { TERMINAL = 7 };
    uint64_t fields[STAT_FIELDS];
    TRY(stat_read(proc_dir, "stat", fields));
    return (int)fields[TERMINAL];
}

int exec_facts_read(int proc_dir, struct exec_facts *facts, int *exit_signal)
{
    uint64_t stat[STAT_FIELDS];
    auto_vec buffer auxv = {0};
    TRY(stat_read(proc_dir, "stat", stat));
    TRY(read_file(proc_dir, "auxv", &auxv));
    *facts = (struct exec_facts){
        .map = {.start_code = stat[26],
                .end_code = stat[27],
                .start_stack = stat[28],
                .start_data = stat[45],
                .end_data = stat[46],
                .start_brk = stat[47],
                .arg_start = stat[48],
                .arg_end = stat[49],
                .env_start = stat[50],
                .env_end = stat[51],
                .auxv_size = (uint32_t)(auxv.count < sizeof facts->auxv ? auxv.count : 0)},
    };
    *exit_signal = (int)stat[38];
    memcpy(facts->auxv, auxv.at, facts->map.auxv_size);
    return 0;
}
