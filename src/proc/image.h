/* An image is the saved processes of one checkpoint, with their descriptors and System V
 * objects. It is whole in itself: it shares layouts and pages with other images, and depends on
 * none. It has nothing to do with the container images of fs/oci. */
#pragma once

#include <sys/resource.h>
#include <sys/time.h>

#include "proc/fd/table.h"
#include "proc/state/settings.h"
#include "proc/state/sysv.h"
#include "proc/state/timers.h"

enum { SIGNAL_COUNT = 64 };

typedef VEC(siginfo_t) signal_list;

/* As rt_sigaction takes it. */
struct signal_action {
    uint64_t handler, flags, restorer, mask;
};

/* What only the thread itself can ask the kernel for. */
struct thread_answers {
    stack_t signal_stack;
    remote_address clear_tid;
    char name[16];
    int parent_death_signal;
};

struct thread_image {
    pid_t id;
    registers regs;
    buffer vectors;
    uint64_t blocked;
    signal_list pending;
    struct thread_answers answers;
    uint64_t personality;
    struct rseq_area rseq;
    remote_address robust_list;
    size_t robust_size;
    int nice;
    struct thread_settings settings;
    struct credentials *credentials; /* NULL if they are those of its process */
};

struct process_answers {
    struct signal_action actions[SIGNAL_COUNT];
    struct itimerval timers[3];
    int subreaper;
};

struct process_image {
    struct status status;
    pid_t parent;
    /* Processes joined by parentage, a session or a shared object roll back together. This is the
     * index of the first of them. */
    size_t group;
    bool has_terminal; /* some process of its group has */
    bool is_zombie;
    int stop_signal; /* of a stopped job, or 0 */
    int wait_status; /* that its parent has yet to take: of a zombie, or a stopped job */
    int exit_signal;
    uint64_t generation;
    uint64_t capture; /* is the same in its copies, and is not stored; 0 until it has one */
    struct exec_facts exec;
    char *program, *directory;
    struct layout *layout;
    struct pages *pages;
    struct process_answers answers;
    struct rlimit limits[RLIM_NLIMITS];
    int dumpable;
    struct process_settings settings;
    aio_rings rings;
    timer_list timers;
    signal_list pending;
    VEC(struct thread_image) threads; /* the leader first */
};

struct image {
    VEC(struct process_image) processes; /* parents before children */
    struct fd_table fds;
    struct sysv sysv;
    struct machine machine;
    struct usage usage;
};

void codec_image(struct codec *codec, struct image *image);
/* What format 2 adds, which follows the jobs. */
void codec_image_additions(struct codec *codec, struct image *image);
void image_free(struct image *image);
const struct process_image *image_find(const struct image *image, pid_t pid);
/* About how much memory of their own the processes have. */
uint64_t image_bytes(const struct image *image);
pid_t image_last_pid(const struct image *image);
/* Numbers the processes that have no `capture` yet. */
void image_number_captures(struct image *image);
/* Fills in `group` and `has_terminal`. */
void image_find_groups(struct image *image);
