#include "fs/plain.h"

#include <dirent.h>
#include <sys/xattr.h>

#include "base/index.h"
#include "base/io.h"
#include "fs/node.h"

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

/* Returns false if some names could not be seen. */
static bool visit(struct survey *survey, int parent, const char *name, size_t index, size_t length,
                  int depth)
{
    bool fits = depth < TREE_DEPTH_MAX && length + NAME_MAX < PATH_MAX;
    int fd = fits ? open_dir(parent, name) : -1;
    if (fd < 0)
        return false;
    if (depth < 2 || fgetxattr(fd, survey->origin, NULL, 0) >= 0 || errno != ENODATA)
        mix(survey, index);
    DIR *dir = must(fdopendir(fd));
    bool whole = true;
    for (const struct dirent *entry; whole && (entry = readdir(dir));) {
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        survey->dirs.at[index].names++;
        if (entry->d_type == DT_DIR) {
            size_t below = vec_push(&survey->dirs, (struct dir){entry->d_ino, index, 0, false});
            whole = visit(survey, fd, entry->d_name, below, length + strlen(entry->d_name) + 1,
                          depth + 1);
            survey->dirs.at[index].names += survey->dirs.at[below].names;
        } else if (entry->d_type == DT_CHR) {
            mix(survey, index);
        } else {
            whole = entry->d_type != DT_UNKNOWN;
            vec_push(&survey->files, (struct file){entry->d_ino, index});
        }
    }
    closedir(dir);
    return whole;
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
    if (visit(&survey, uppers, ".", 0, 0, 0)) {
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
