#include "engine/ledger.h"

#include "base/io.h"
#include "store/hash.h"

static uint64_t sum(const struct ledger *ledger)
{
    return checksum(ledger, offsetof(struct ledger, checksum), 0);
}

/* If it cannot be written it must not be believed, and the last durable checkpoint counts. */
void ledger_write(int fd, struct ledger *ledger)
{
    memcpy(ledger->epoch, host.epoch, sizeof host.epoch);
    ledger->checksum = sum(ledger);
    if (pwrite(fd, ledger, sizeof *ledger, 0) != sizeof *ledger && ftruncate(fd, 0) < 0)
        abort();
}

bool ledger_read(int dir, struct ledger *ledger)
{
    auto_fd int fd = open_at(dir, LEDGER, O_RDONLY);
    return read(fd, ledger, sizeof *ledger) == sizeof *ledger && ledger->checksum == sum(ledger) &&
           strcmp(ledger->epoch, host.epoch) == 0;
}
