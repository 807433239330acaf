#include "fs/ssh_settings.h"

#include <glob.h>

#include "base/home.h"
#include "base/host.h"
#include "base/io.h"

enum { INCLUDE_DEPTH_MAX = 4, STAND_INS_MAX = 128 };

static int add_copy(struct family *family, const char *path, const buffer *text)
{
    const char *name = SHORT_TEXT("ssh-%zu", family->stand_ins.count);
    if (!family->masks)
        TRY(stash_create(family->dir, &family->masks));
    TRY(write_file(family->masks->dir, name, text->at));
    vec_push(&family->stand_ins, copy_string(path));
    vec_push(&family->stand_ins, format_string("%s/" HOME_FAMILIES "/%s/%s/%s", host.store,
                                               family->id, family->masks->name, name));
    return 0;
}

static int follow(struct family *family, const char *path, int depth);

static int follow_pattern(struct family *family, const char *pattern, int depth)
{
    auto_free char *whole = format_string(*pattern == '/' ? "%s" : "/etc/ssh/%s", pattern);
    scoped(globfree) glob_t found = {0};
    if (glob(whole, 0, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            TRY(follow(family, found.gl_pathv[i], depth));
    return 0;
}

static int follow(struct family *family, const char *path, int depth)
{
    auto_vec buffer text = {0};
    if (depth > INCLUDE_DEPTH_MAX || family->stand_ins.count > STAND_INS_MAX ||
        read_file(AT_FDCWD, path, &text) < 0)
        return 0;
    if (depth)
        TRY(add_copy(family, path, &text));
    for (char *rest = text.at, *line; (line = strsep(&rest, "\n"));) {
        const char *word = strtok_r(line, " \t\r=\"", &line);
        if (word && strcasecmp(word, "include") == 0)
            while ((word = strtok_r(NULL, " \t\r=\"", &line)) && *word != '#')
                TRY(follow_pattern(family, word, depth + 1));
    }
    return 0;
}

int ssh_settings_copy(struct family *family)
{
    return follow(family, "/etc/ssh/ssh_config", 0);
}
