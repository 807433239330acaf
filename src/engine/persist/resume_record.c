#include "engine/persist/resume_record.h"

#include "base/io.h"
#include "store/hash.h"

static uint64_t sum(const struct resume_record *record)
{
    return checksum(record, offsetof(struct resume_record, checksum), 0);
}

/* If it cannot be written it must not be believed, and the last durable checkpoint counts. */
static void write_record(int fd, struct resume_record *record)
{
    memcpy(record->epoch, host.epoch, sizeof host.epoch);
    record->checksum = sum(record);
    if (pwrite(fd, record, sizeof *record, 0) != sizeof *record && ftruncate(fd, 0) < 0)
        abort();
}

int recorder_open(struct recorder *recorder, int sandbox_dir)
{
    TRY(recorder->fd = open_at(sandbox_dir, RESUME_RECORD, O_WRONLY | O_CREAT));
    return 0;
}

static void copy_id(char *to, const struct checkpoint *checkpoint)
{
    format_into(to, ID_LENGTH + 1, "%s", checkpoint ? checkpoint->id : "");
}

void recorder_note_target(struct recorder *recorder, const struct checkpoint *head,
                          const struct checkpoint *target)
{
    copy_id(recorder->record.target, target);
    copy_id(recorder->record.head, head);
    write_record(recorder->fd, &recorder->record);
}

void recorder_note_instance(struct recorder *recorder, const struct instance *live,
                            const struct checkpoint *head, const struct checkpoint *lower)
{
    struct stat init = {0};
    fstat(live->jail.pidfd, &init);
    recorder->record = (struct resume_record){
        .instance = live->number, .init = live->jail.init, .init_inode = init.st_ino};
    copy_id(recorder->record.lower, lower);
    recorder_note_target(recorder, head, NULL);
}

bool resume_record_read(int dir, struct resume_record *record)
{
    auto_fd int fd = open_at(dir, RESUME_RECORD, O_RDONLY);
    return read(fd, record, sizeof *record) == sizeof *record && record->checksum == sum(record) &&
           strcmp(record->epoch, host.epoch) == 0;
}
