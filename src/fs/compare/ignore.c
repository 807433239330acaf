#include "fs/compare/ignore.h"

#include <fnmatch.h>

#include "base/io.h"
#include "fs/tree/paths.h"

enum { RULES_MAX = 1 << 20 }; /* bytes of one file */

struct rule {
    string_list parts; /* between its slashes */
    bool negates, only_dirs, is_anchored;
};

struct ignore_level {
    char *path;
    VEC(struct rule) rules; /* a later one wins */
    bool is_ignored;
    /* The nearest checkout's top, or the workspace's. Rules from above it do not count. */
    struct ignore_level *top;
    char *git_dir;
    struct git_index index; /* read at the first need */
};

static void trim(char *line)
{
    size_t length = strlen(line);
    length -= length && line[length - 1] == '\r';
    while (length && line[length - 1] == ' ' && (length < 2 || line[length - 2] != '\\'))
        length--;
    line[length] = 0;
}

static void add_rule(struct ignore_level *level, char *line)
{
    trim(line);
    struct rule rule = {.negates = *line == '!'};
    size_t length = strlen(line + rule.negates);
    if (!length || *line == '#')
        return;
    line += rule.negates;
    if ((rule.only_dirs = line[length - 1] == '/'))
        line[length - 1] = 0;
    rule.is_anchored = strchr(line, '/');
    line += *line == '/';
    for (char *part; (part = strsep(&line, "/"));)
        vec_push(&rule.parts, copy_string(part));
    /* Stars at the end match what is in a directory, and not the directory. */
    if (rule.is_anchored && rule.parts.count && strcmp(*vec_last(&rule.parts), "**") == 0)
        vec_push(&rule.parts, copy_string("*"));
    vec_push(&level->rules, rule);
}

static void add_rules(struct ignore_level *level, const char *text)
{
    auto_free char *lines = copy_string(text + (strncmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0));
    for (char *rest = lines, *line; (line = strsep(&rest, "\n"));)
        add_rule(level, line);
}

static void add_file(const struct ignore *ignore, struct ignore_level *level, const char *dir,
                     const char *name)
{
    auto_vec buffer text = {0};
    if (view_read(&ignore->view, dir, name, RULES_MAX, &text))
        add_rules(level, text.at);
}

static void add_excludes(const struct ignore *ignore, struct ignore_level *level)
{
    auto_vec buffer common = {0};
    bool is_linked = view_read(&ignore->view, level->git_dir, "commondir", PATH_MAX, &common);
    auto_free char *name =
        format_string("%.*s/info/exclude", is_linked ? (int)strcspn(common.at, "\r\n") : 1,
                      is_linked ? common.at : ".");
    add_file(ignore, level, level->git_dir, name);
}

/* Only the last two stars are ever gone back to, so no rule takes more than quadratic time. */
static bool parts_match(const string_list *parts, char *const *names, size_t count)
{
    size_t part = 0, name = 0, retry_part = 0, retry_name = 0;
    while (name < count) {
        if (part < parts->count && strcmp(parts->at[part], "**") == 0)
            retry_part = ++part, retry_name = name;
        else if (part < parts->count && fnmatch(parts->at[part], names[name], 0) == 0)
            part++, name++;
        else if (retry_part)
            part = retry_part, name = ++retry_name;
        else
            return false;
    }
    return part == parts->count;
}

static bool rule_matches(const struct rule *rule, char *const *names, size_t count, bool is_dir)
{
    if (rule->only_dirs && !is_dir)
        return false;
    return rule->is_anchored ? parts_match(&rule->parts, names, count)
                             : fnmatch(rule->parts.at[0], names[count - 1], 0) == 0;
}

/* For an entry of the deepest level's directory. */
static bool is_ruled_out(const struct ignore *ignore, const char *path, bool is_dir)
{
    const struct ignore_level *deepest = *vec_last(&ignore->levels);
    if (deepest->is_ignored)
        return true;
    auto_vec string_list names = {0};
    for (size_t i = 1; i < ignore->levels.count; i++)
        vec_push(&names, strrchr(ignore->levels.at[i]->path, '/') + 1);
    vec_push(&names, (char *)strrchr(path, '/') + 1);
    for (size_t i = ignore->levels.count; i-- > 0;) {
        const struct ignore_level *level = ignore->levels.at[i];
        for (size_t j = level->rules.count; j-- > 0;)
            if (rule_matches(&level->rules.at[j], names.at + i, names.count - i, is_dir))
                return !level->rules.at[j].negates;
        if (level == deepest->top)
            break;
    }
    return false;
}

static void push_level(struct ignore *ignore, char *path)
{
    struct ignore_level *level = allocate(1, sizeof *level);
    level->path = path;
    level->git_dir = git_dir_of(&ignore->view, path);
    bool is_top = level->git_dir || !ignore->levels.count;
    level->top = is_top ? level : (*vec_last(&ignore->levels))->top;
    level->is_ignored = !is_top && is_ruled_out(ignore, path, true);
    if (is_top)
        add_rules(level, ignore->global);
    if (level->git_dir)
        add_excludes(ignore, level);
    if (!level->is_ignored)
        add_file(ignore, level, path, ".gitignore");
    vec_push(&ignore->levels, level);
}

static void pop_level(struct ignore *ignore)
{
    struct ignore_level *level = ignore->levels.at[--ignore->levels.count];
    vec_each(rule, &level->rules)
        string_list_free(&rule->parts);
    vec_free(&level->rules);
    git_index_free(&level->index);
    free(level->git_dir);
    free(level->path);
    free(level);
}

/* Makes the levels those from the top to the directory that holds a path. */
static struct ignore_level *descend_to(struct ignore *ignore, const char *path)
{
    size_t length = (size_t)(strrchr(path, '/') - path);
    if (!ignore->levels.count)
        push_level(ignore, copy_string(ignore->top));
    while (ignore->levels.count > 1) {
        const char *rest = path_below(path, (*vec_last(&ignore->levels))->path);
        if (rest && *rest)
            break;
        pop_level(ignore);
    }
    for (size_t have; (have = strlen((*vec_last(&ignore->levels))->path)) < length;)
        push_level(ignore, must(strndup(path, have + 1 + strcspn(path + have + 1, "/"))));
    return *vec_last(&ignore->levels);
}

bool ignore_is_tracked(struct ignore *ignore, const char *path, bool is_dir)
{
    struct ignore_level *top = descend_to(ignore, path)->top;
    if (top->git_dir && !top->index.entries.at)
        git_index_read(&top->index, &ignore->view, top->git_dir);
    return git_index_find(&top->index, path + strlen(top->path) + 1, is_dir);
}

bool ignore_has_rule(struct ignore *ignore, const char *path, bool is_dir)
{
    descend_to(ignore, path);
    return is_ruled_out(ignore, path, is_dir);
}

bool ignore_matches(struct ignore *ignore, const char *path, bool is_dir)
{
    return ignore_has_rule(ignore, path, is_dir) && !ignore_is_tracked(ignore, path, is_dir);
}

void ignore_free(struct ignore *ignore)
{
    while (ignore->levels.count)
        pop_level(ignore);
    vec_free(&ignore->levels);
}
