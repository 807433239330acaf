#include "base/host.h"
#include "base/io.h"
#include "fuzz.h"

int fuzz_scratch(void)
{
    static int dir = -1;
    if (dir < 0) {
        host.store = must(getenv("DELTABOX_HOME"));
        host.memory = (uint64_t)1 << 31;
        dir = open_dir(AT_FDCWD, host.store);
    }
    return dir;
}
