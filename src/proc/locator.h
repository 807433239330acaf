/* Where a restore finds the files that a checkpoint's processes name. */
#pragma once

struct locator {
    /* Returns a path inside, which lasts as long as the restore: the same one, or that of a copy.
     */
    const char *(*locate)(void *context, const char *path);
    void *context;
};

static inline const char *locator_find(const struct locator *locator, const char *path)
{
    return locator ? locator->locate(locator->context, path) : path;
}
