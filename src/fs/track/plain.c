#include "fs/track/plain.h"

#include <sys/xattr.h>

#include "base/error.h"
#include "base/index.h"
#include "base/io.h"
#include "fs/tree/node.h"

enum { WORTH_LEAVING = 100 }; /* names below a directory */

struct dir {
    ino_t inode;
    size_t parent, names;
    bool mixed;
};

struct file {
    ino_t inode;
    size_t dir;
};

struct survey {
    const char *origin; /* the attribute of every directory that was copied up */
    VEC(struct dir) dirs;
    VEC(struct file) files;
};

static int by_inode(const void *a, const void *b)
{
    return (*(const ino_t *)a > *(const ino_t *)b) - (*(const ino_t *)a < *(const ino_t *)b);
}

static void mix(struct survey *survey, size_t index)
{
    for (; !survey->dirs.at[index].mixed; index = survey->dirs.at[index].parent)
        survey->dirs.at[index].mixed = true;
}

struct level {
    struct survey *survey;
    size_t index, length;
    int depth;
};

static int visit_dir(struct level *level, int parent, const char *name);

static int visit_name(void *context, int dir, const struct dirent64 *entry)
{
    const struct level *level = context;
    struct survey *survey = level->survey;
    survey->dirs.at[level->index].names++;
    if (entry->d_type == DT_CHR)
        return mix(survey, level->index), 0;
    if (entry->d_type != DT_DIR) {
        vec_push(&survey->files, (struct file){entry->d_ino, level->index});
        return entry->d_type == DT_UNKNOWN ? -ENOTSUP : 0;
    }
    struct level below = {
        survey, vec_push(&survey->dirs, (struct dir){entry->d_ino, level->index, 0, false}),
        level->length + strlen(entry->d_name) + 1, level->depth + 1};
    int result = visit_dir(&below, dir, entry->d_name);
    survey->dirs.at[level->index].names += survey->dirs.at[below.index].names;
    return result;
}

/* Fails if some names could not be seen. */
static int visit_dir(struct level *level, int parent, const char *name)
{
    bool fits = level->depth < TREE_DEPTH_MAX && level->length + NAME_MAX < PATH_MAX;
    auto_fd int dir = fits ? open_dir(parent, name) : -ELOOP;
    TRY(dir);
    if (level->depth < 2 || fgetxattr(dir, level->survey->origin, NULL, 0) >= 0 || errno != ENODATA)
        mix(level->survey, level->index);
    return each_name(dir, visit_name, level);
}

static void mix_linked(struct survey *survey)
{
    scoped(index_free) struct index seen = {0};
    vec_each(file, &survey->files) {
        size_t other = index_get(&seen, file->inode);
        if (other) {
            mix(survey, other - 1);
            mix(survey, file->dir);
        }
        index_put(&seen, file->inode, file->dir + 1);
    }
}

size_t plain_dirs_find(int uppers, const char *xattr_prefix, inode_list *found)
{
    struct survey survey = {.origin = SHORT_TEXT("%sorigin", xattr_prefix)};
    vec_push(&survey.dirs, (struct dir){.mixed = true});
    if (visit_dir(&(struct level){.survey = &survey}, uppers, ".") == 0) {
        mix_linked(&survey);
        vec_each(dir, &survey.dirs)
            if (!dir->mixed && dir->names >= WORTH_LEAVING && survey.dirs.at[dir->parent].mixed)
                vec_push(found, dir->inode);
    }
    if (found->count)
        qsort(found->at, found->count, sizeof *found->at, by_inode);
    size_t names = survey.dirs.at->names;
    vec_free(&survey.dirs);
    vec_free(&survey.files);
    return names;
}

bool plain_dirs_have(const inode_list *found, ino_t inode)
{
    return found->count && bsearch(&inode, found->at, found->count, sizeof inode, by_inode);
}
