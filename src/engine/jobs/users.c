#include "engine/jobs/users.h"

#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/host.h"
#include "base/io.h"

enum { FILE_MAX = 16 << 20 };

void account_free(struct account *account)
{
    free(account->name);
    free(account->home);
}

static void close_file(FILE **file)
{
    if (*file)
        fclose(*file);
}

static FILE *open_table(int root, const char *path)
{
    struct stat status;
    auto_fd int fd = open_following(root, path, O_RDONLY | O_NONBLOCK);
    return fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_size <= FILE_MAX
               ? fdopen(take_fd(&fd), "r")
               : NULL;
}

static bool is_number(const char *text, unsigned *number)
{
    char *end;
    unsigned long value = strtoul(text, &end, 10);
    return *number = (unsigned)value, *text >= '0' && *text <= '9' && !*end && value < UINT32_MAX;
}

static int find_account(int root, const char *name, struct user_ids *user, struct account *account)
{
    scoped(close_file) FILE *table = open_table(root, "/etc/passwd");
    bool by_number = is_number(name, &user->uid);
    const struct passwd *entry = NULL;
    while (table && (entry = fgetpwent(table)) &&
           (by_number ? entry->pw_uid != user->uid : strcmp(entry->pw_name, name) != 0))
        ;
    if (!entry && !by_number)
        return fail(-EINVAL, "it has no user \"%.80s\"", name);
    user->uid = entry ? entry->pw_uid : user->uid;
    user->gid = entry ? entry->pw_gid : user->uid;
    account->name = copy_string(entry ? entry->pw_name : name);
    account->home = copy_string(entry && entry->pw_dir ? entry->pw_dir : "/");
    return 0;
}

static int find_groups(int root, const char *name, const char *wanted, struct user_ids *user)
{
    scoped(close_file) FILE *table = open_table(root, "/etc/group");
    bool found = !wanted || is_number(wanted, &user->gid);
    for (const struct group *entry; table && (entry = fgetgrent(table));) {
        if (!found && (found = strcmp(entry->gr_name, wanted) == 0))
            user->gid = entry->gr_gid;
        for (char **member = entry->gr_mem;
             !wanted && *member && user->group_count < USER_GROUPS_MAX; member++)
            if (strcmp(*member, name) == 0)
                user->groups[user->group_count++] = entry->gr_gid;
    }
    return found ? 0 : fail(-EINVAL, "it has no group \"%.80s\"", wanted);
}

int user_find(int root, const char *wanted, struct user_ids *user, struct account *account)
{
    auto_free char *name = copy_string(*wanted ? wanted : "0");
    char *group = name;
    strsep(&group, ":");
    TRY(find_account(root, name, user, account));
    TRY(find_groups(root, account->name, group, user));
    user->is_set = host_has_all_ids();
    if (!user->is_set && user->uid != (host.root_inside ? 0 : host.uid))
        return fail(
            -EPERM,
            "rootless, running as %s needs an image, and subordinate ids (see `deltabox doctor`)",
            account->name);
    return 0;
}

/* Both tables begin with a name, a password and a number. */
json_t *users_by_number(int root, const char *path)
{
    scoped(close_file) FILE *table = open_table(root, path);
    json_t *names = json_object();
    for (char line[512]; table && fgets(line, sizeof line, table);) {
        char *rest = line, *name = strsep(&rest, ":");
        strsep(&rest, ":");
        const char *number = strsep(&rest, ":");
        if (number && !json_object_get(names, number))
            json_object_set_new(names, number, json_string(name));
    }
    return names;
}
