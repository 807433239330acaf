/* The records of processes. What is read may come from a foreign archive, so all that restoring
 * relies on is checked here. */
#include <sys/wait.h>

#include "proc/image.h"
#include "proc/state/credentials.h"

_Static_assert(sizeof(registers) == REGISTERS_SIZE && sizeof(struct thread_answers) == 56 &&
                   sizeof(struct rseq_area) == 24 && sizeof(struct process_answers) == 2152 &&
                   sizeof(struct exec_facts) == 616 && sizeof(struct credentials) == 336 &&
                   sizeof(struct posix_timer) == 104 && sizeof(struct machine) == 32 &&
                   sizeof(struct thread_settings) == 200 && sizeof(struct process_settings) == 64 &&
                   sizeof(struct usage) == 24 && sizeof(struct sysv_undo) == 16,
               "these are stored as they are, so a change needs a new format");

enum { PROCESSES_MAX = 32768, RING_MAX = 256 << 20 };

static void visit_signals(struct codec *codec, signal_list *pending)
{
    codec_plain_vec(codec, pending);
    vec_each(info, pending)
        codec_require(codec, info->si_signo > 0 && info->si_signo <= SIGNAL_COUNT);
}

static void visit_vectors(struct codec *codec, void *vectors)
{
    codec_buffer(codec, vectors);
}

static void visit_credentials(struct codec *codec, struct credentials *credentials)
{
    codec_bytes(codec, credentials, sizeof *credentials);
    if (codec->reading && !codec->error)
        codec_try(codec, credentials_check(credentials));
}

static void visit_thread_settings(struct codec *codec, void *part)
{
    struct thread_image *thread = part;
    bool has_credentials = thread->credentials;
    codec_field(codec, thread->settings);
    codec_bool(codec, &has_credentials);
    if (has_credentials && codec->reading)
        thread->credentials = allocate(1, sizeof *thread->credentials);
    if (has_credentials)
        visit_credentials(codec, thread->credentials);
}

static void visit_thread(struct codec *codec, void *part)
{
    struct thread_image *thread = part;
    codec_field(codec, thread->id);
    codec_field(codec, thread->regs);
    codec_part(codec, visit_vectors, &thread->vectors);
    codec_field(codec, thread->blocked);
    visit_signals(codec, &thread->pending);
    codec_field(codec, thread->answers);
    codec_field(codec, thread->personality);
    codec_field(codec, thread->rseq);
    codec_field(codec, thread->robust_list);
    codec_field(codec, thread->robust_size);
    codec_field(codec, thread->nice);
    if (!codec_part_goes_on(codec))
        return;
    codec_bool(codec, &(bool){true}); /* a part adds no byte, which the line above looks for */
    codec_part(codec, visit_thread_settings, thread);
}

/* What seldom changes. */
static void visit_settings(struct codec *codec, void *part)
{
    struct process_image *process = part;
    struct status *status = &process->status;
    codec_field(codec, status->umask);
    codec_field(codec, status->seccomp_filters);
    codec_field(codec, status->ignored);
    codec_field(codec, status->caught);
    visit_credentials(codec, &status->credentials);
    codec_field(codec, process->generation);
    codec_field(codec, process->exec);
    codec_string(codec, &process->program);
    codec_string(codec, &process->directory);
    codec_field(codec, process->answers);
    codec_field(codec, process->limits);
    codec_field(codec, process->dumpable);
    codec_require(codec, process->program && process->directory &&
                             process->exec.map.auxv_size <= sizeof process->exec.auxv);
}

static void visit_additions(struct codec *codec, struct process_image *process)
{
    codec_field(codec, process->stop_signal);
    codec_field(codec, process->wait_status);
    codec_field(codec, process->exit_signal);
    codec_field(codec, process->settings);
    codec_vec(codec, &process->rings);
    vec_each(ring, &process->rings) {
        codec_field(codec, ring->address);
        codec_field(codec, ring->size);
        codec_field(codec, ring->head);
        codec_buffer(codec, &ring->events);
        codec_require(codec, range_is_usable(ring->address, ring->address + ring->size) &&
                                 ring->size <= RING_MAX && ring->head < ring->size &&
                                 ring->events.count < ring->size);
    }
    int stop = process->stop_signal;
    codec_require(codec, !stop || (stop >= SIGSTOP && stop <= SIGTTOU));
}

static void visit_process(struct codec *codec, void *part)
{
    struct process_image *process = part;
    struct status *status = &process->status;
    codec_text(codec, status->name);
    codec_field(codec, status->pid);
    codec_field(codec, status->session);
    codec_field(codec, status->process_group);
    codec_field(codec, process->parent);
    codec_bool(codec, &process->is_zombie);
    if (codec->reading)
        process->exit_signal = SIGCHLD;
    if (process->is_zombie) {
        status->state = 'Z';
        codec_field(codec, process->wait_status);
        return;
    }
    codec_field(codec, status->resident_kilobytes);
    bool is_stopped = process->stop_signal;
    codec_bool(codec, &is_stopped);
    if (codec->reading && is_stopped)
        process->wait_status = W_STOPCODE(process->stop_signal = SIGSTOP);
    codec_part(codec, visit_settings, process);
    codec_object(codec, &layout_type, &process->layout);
    codec_pages(codec, &process->pages);
    codec_plain_vec(codec, &process->timers);
    vec_each(timer, &process->timers)
        codec_require(codec, timer->id <= TIMER_ID_MAX);
    visit_signals(codec, &process->pending);
    codec_vec(codec, &process->threads);
    vec_each(thread, &process->threads)
        codec_part(codec, visit_thread, thread);
    if (codec_part_goes_on(codec))
        visit_additions(codec, process);
    codec_require(codec, process->layout && process->threads.count &&
                             process->threads.at->id == status->pid &&
                             !pages_any(process->pages, STUB_START, STUB_END));
}

static void visit_sysv(struct codec *codec, struct sysv_object *object)
{
    codec_field(codec, object->id);
    codec_bool(codec, &object->is_memory);
    codec_field(codec, object->permissions);
    if (object->is_memory) {
        codec_field(codec, object->size);
        codec_pages(codec, &object->content);
        return;
    }
    object->size = codec_count(codec, object->size);
    if (codec->reading)
        object->values = allocate(object->size, sizeof *object->values);
    codec_bytes(codec, object->values, object->size * sizeof *object->values);
}

static bool is_a_tree(const struct image *image)
{
    vec_each(process, &image->processes) {
        const struct process_image *parent = image_find(image, process->parent);
        if (process->status.pid <= 1 || image_find(image, process->status.pid) != process ||
            (parent ? parent >= process || parent->is_zombie
                    : process->parent != 1 || process->is_zombie))
            return false;
    }
    return true;
}

void codec_image(struct codec *codec, struct image *image)
{
    codec_vec(codec, &image->processes);
    vec_each(process, &image->processes)
        codec_part(codec, visit_process, process);
    codec_part(codec, fd_table_visit, &image->fds);
    codec_vec(codec, &image->sysv.objects);
    vec_each(object, &image->sysv.objects)
        visit_sysv(codec, object);
    codec_field(codec, image->machine);
    size_t count = image->processes.count;
    if (codec->reading && !codec->error &&
        codec_require(codec, count <= PROCESSES_MAX && image->fds.slots.count == count &&
                                 is_a_tree(image)))
        image_find_groups(image);
}

void codec_image_additions(struct codec *codec, struct image *image)
{
    codec_field(codec, image->usage);
    codec_plain_vec(codec, &image->sysv.undos);
    vec_each(undo, &image->sysv.undos)
        codec_require(codec, undo->amount >= INT16_MIN && undo->amount <= INT16_MAX);
    codec_vec(codec, &image->sysv.queues);
    vec_each(queue, &image->sysv.queues) {
        codec_field(codec, queue->id);
        codec_field(codec, queue->permissions);
        codec_field(codec, queue->room);
        codec_buffer(codec, &queue->messages);
    }
}
