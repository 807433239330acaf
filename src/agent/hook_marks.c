#include "agent/hook_marks.h"

#include <sys/stat.h>

#include "base/io.h"

/* In the sandbox's directory. It grows by a byte for each hook. */
#define MARKS "hook-marks"

static int open_marks(const deltabox *sandbox, int flags)
{
    auto_fd int dir = handle_open_dir(sandbox);
    return dir < 0 ? dir : open_at(dir, MARKS, flags);
}

void hook_marks_add(const deltabox *sandbox)
{
    auto_fd int fd = open_marks(sandbox, O_WRONLY | O_CREAT | O_APPEND);
    write_all(fd, ".", 1);
}

off_t hook_marks_count(const deltabox *sandbox)
{
    struct stat status;
    auto_fd int fd = open_marks(sandbox, O_PATH);
    return fstat(fd, &status) < 0 ? 0 : status.st_size;
}
