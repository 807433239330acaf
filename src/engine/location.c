#include "engine/location.h"

#include <ctype.h>
#include <stdio.h>
#include <sys/file.h>

#include "base/io.h"

enum { STEM_MAX = 24, SUFFIX_LENGTH = 6 };

/* The stem's plain beginning, without the suffix of an earlier such name, and a random suffix. */
static void invent_name(char *name, const char *stem)
{
    size_t length = 0;
    stem += is_saved_template(stem);
    while (length < STEM_MAX &&
           (isalnum(stem[length]) || (length && strchr("_-", stem[length]) && stem[length])))
        length++;
    if (length > SUFFIX_LENGTH + 1 && stem[length - SUFFIX_LENGTH - 1] == '-' &&
        strspn(stem + length - SUFFIX_LENGTH, "0123456789abcdef") == SUFFIX_LENGTH)
        length -= SUFFIX_LENGTH + 1;
    format_into(name, SANDBOX_NAME_MAX, "%.*s-", length ? (int)length : 3, length ? stem : "box");
    random_hex(name + strlen(name), SUFFIX_LENGTH);
}

/* By a new directory, or by renaming the one that is called `from`. */
static int take_name(struct location *location, const char *name, const char *stem,
                     const char *from)
{
    char wanted[sizeof location->name];
    int all = location->siblings;
    if (name)
        TRY(sandbox_name_check(name));
    for (;;) {
        if (name)
            format_into(wanted, sizeof wanted, "%s", name);
        else
            invent_name(wanted, stem);
        if ((from ? renameat2(all, from, all, wanted, RENAME_NOREPLACE)
                  : mkdirat(all, wanted, 0700)) == 0)
            break;
        if (errno != EEXIST)
            return fail_errno("make the sandbox's directory");
        if (name)
            return fail(-EEXIST, "a sandbox named \"%s\" exists already", name);
    }
    format_into(location->name, sizeof location->name, "%s", wanted);
    return 0;
}

int location_claim(struct location *location, const char *name, const char *stem)
{
    TRY(take_name(location, name, stem, NULL));
    TRY(location->dir = open_dir(location->siblings, location->name));
    return flock(location->dir, LOCK_EX) < 0 ? fail_errno("lock the sandbox's directory") : 0;
}

int location_rename(struct location *location, const char *name, const char *stem)
{
    return take_name(location, name, stem, location->name);
}

int location_open(struct location *location, const char *name)
{
    TRY(location->dir = sandbox_dir_open(location->siblings, name));
    format_into(location->name, sizeof location->name, "%s", name);
    return 0;
}

int location_vacate(struct location *location)
{
    char trash[sizeof location->name] = ".removed-";
    random_hex(trash + strlen(trash), ID_LENGTH);
    if (renameat(location->siblings, location->name, location->siblings, trash) < 0 &&
        errno != ENOENT)
        return fail_errno("remove the sandbox's directory");
    memcpy(location->name, trash, sizeof trash);
    return 0;
}
