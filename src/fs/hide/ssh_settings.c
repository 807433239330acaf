#include "fs/hide/ssh_settings.h"

#include <glob.h>

#include "base/home.h"
#include "base/host.h"
#include "base/io.h"

enum { INCLUDE_DEPTH_MAX = 4, STAND_INS_MAX = 128 };

static int add_copy(struct volume_set *volumes, const char *path, const buffer *text)
{
    const char *name = SHORT_TEXT("ssh-%zu", volumes->stand_ins.count);
    if (!volumes->masks)
        TRY(blob_dir_create(volumes->store, &volumes->masks));
    TRY(write_file(volumes->masks->dir, name, text->at));
    vec_push(&volumes->stand_ins, copy_string(path));
    vec_push(&volumes->stand_ins, format_string("%s/" HOME_VOLUME_SETS "/%s/%s/%s", host.store,
                                                volumes->id, volumes->masks->name, name));
    return 0;
}

static int follow(struct volume_set *volumes, const char *path, int depth);

static int follow_pattern(struct volume_set *volumes, const char *pattern, int depth)
{
    auto_free char *whole = format_string(*pattern == '/' ? "%s" : "/etc/ssh/%s", pattern);
    scoped(globfree) glob_t found = {0};
    if (glob(whole, 0, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            TRY(follow(volumes, found.gl_pathv[i], depth));
    return 0;
}

static int follow(struct volume_set *volumes, const char *path, int depth)
{
    auto_vec buffer text = {0};
    if (depth > INCLUDE_DEPTH_MAX || volumes->stand_ins.count > STAND_INS_MAX ||
        read_file(AT_FDCWD, path, &text) < 0)
        return 0;
    if (depth)
        TRY(add_copy(volumes, path, &text));
    for (char *rest = text.at, *line; (line = strsep(&rest, "\n"));) {
        const char *word = strtok_r(line, " \t\r=\"", &line);
        if (word && strcasecmp(word, "include") == 0)
            while ((word = strtok_r(NULL, " \t\r=\"", &line)) && *word != '#')
                TRY(follow_pattern(volumes, word, depth + 1));
    }
    return 0;
}

int ssh_settings_copy(struct volume_set *volumes)
{
    return follow(volumes, "/etc/ssh/ssh_config", 0);
}
