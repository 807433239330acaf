#include "base/library.h"

#include <dlfcn.h>
#include <glob.h>
#include <libgen.h>

#include "base/io.h"

/* Where a wheel's libraries are, as a pattern from the program's directory. It is empty until
 * scripts/make-wheel fills it in. A RUNPATH takes no pattern, and would slow every start. */
__attribute__((section(".bundled"), used)) static volatile char bundled[64];

static char *find_bundled(const char *name)
{
    char pattern[sizeof bundled] = "", program[PATH_MAX];
    for (size_t i = 0; i < sizeof pattern - 1; i++)
        pattern[i] = bundled[i];
    if (!*pattern || read_link(AT_FDCWD, "/proc/self/exe", program) < 0)
        return NULL;
    /* By descriptor, since the directory's own name is no pattern. */
    auto_fd int dir = open_at(AT_FDCWD, dirname(program), O_PATH | O_DIRECTORY);
    auto_free char *wanted = format_string("%s/%s/%s", FD_PATH(dir), pattern, name);
    glob_t found = {0};
    char *path =
        glob(wanted, GLOB_BRACE, NULL, &found) == 0 ? realpath(found.gl_pathv[0], NULL) : NULL;
    globfree(&found);
    return path;
}

void *library_open(const char *name)
{
    auto_free char *path = find_bundled(name);
    return dlopen(path ? path : name, RTLD_NOW);
}
