#include "engine/persist/resume_record.h"

#include "base/io.h"
#include "store/hash.h"

static uint64_t sum(const struct resume_record *record)
{
    return checksum(record, offsetof(struct resume_record, checksum), 0);
}

/* If it cannot be written it must not be believed, and the last durable checkpoint counts. */
void resume_record_write(int fd, struct resume_record *record)
{
    memcpy(record->epoch, host.epoch, sizeof host.epoch);
    record->checksum = sum(record);
    if (pwrite(fd, record, sizeof *record, 0) != sizeof *record && ftruncate(fd, 0) < 0)
        abort();
}

bool resume_record_read(int dir, struct resume_record *record)
{
    auto_fd int fd = open_at(dir, RESUME_RECORD, O_RDONLY);
    return read(fd, record, sizeof *record) == sizeof *record && record->checksum == sum(record) &&
           strcmp(record->epoch, host.epoch) == 0;
}
