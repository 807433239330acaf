#include "review/view_filter.h"

#include "base/io.h"
#include "fs/tree/paths.h"
#include "review/guarded.h"

void view_filter_start(struct view_filter *filter, const struct session *session, int root)
{
    *filter =
        (struct view_filter){.session = session,
                             .root = {.references = 1, .dir = root},
                             .volumes = {.bases = {{.path = "/", .is_snapshot = true}}, .count = 1},
                             .ignore = {.view = {&filter->volumes, .bases = {&filter->root}},
                                        .top = session->workspace,
                                        .global = session->settings.global_ignores}};
}

void view_filter_end(struct view_filter *filter)
{
    ignore_free(&filter->ignore);
}

static bool is_guarded(const struct view_filter *filter, char *path, struct node *node)
{
    auto_node struct node *absent = node_new("", 0);
    return guard_reason(filter->session, &(struct change){path, absent, node, .parent = NO_PARENT});
}

/* A directory is withheld if any file in it would be. */
static bool is_guarded_dir(const struct view_filter *filter, const char *dir)
{
    auto_free char *path = format_string("%s/any", dir);
    auto_node struct node *file = node_new("any", S_IFREG);
    return is_guarded(filter, path, file);
}

/* A directory of any name is a repository to git if it has a HEAD, and none is without one. */
bool view_filter_admits(struct view_filter *filter, const char *path, bool is_dir)
{
    static const char *const repositories[] = {".git", ".hg", ".jj", ".sl", ".svn", NULL};
    const char *name = strrchr(path, '/') + 1;
    auto_free char *inside = format_string("%s%s", filter->session->workspace, path);
    if (name_is_one_of(name, repositories) ||
        (is_dir ? is_guarded_dir(filter, inside) : strcasecmp(name, "HEAD") == 0))
        return false;
    return !ignore_matches(&filter->ignore, inside, is_dir);
}

bool view_filter_withholds(struct view_filter *filter, const char *path)
{
    auto_free char *inside = format_string("%s%s", filter->session->workspace, path);
    auto_node struct node *node = NULL;
    return root_entry(&filter->root, inside, &node) < 0 || !node->mode || node_is_dir(node) ||
           is_guarded(filter, inside, node);
}

/* Dots may only begin the target: further on, they could follow another symlink. So it climbs
 * through real directories, and then descends through those and through links like itself. */
bool view_link_stays_inside(const char *path, const char *target)
{
    auto_free char *parts = copy_string(target);
    int depth = -1;
    for (; *path; path++)
        depth += *path == '/';
    for (char *rest = parts, *part; (part = strsep(&rest, "/"));) {
        if (strcmp(part, "..") == 0 && --depth < 0)
            return false;
        if (*part && strcmp(part, "..") != 0 && strcmp(part, ".") != 0)
            depth = 0;
    }
    return *target != '/';
}
