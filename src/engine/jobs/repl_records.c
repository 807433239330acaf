#include "engine/jobs/repl_records.h"

#include <stdio.h>

#include "base/fields.h"
#include "base/io.h"
#include "base/repl.h"

enum { RECORD_MAX = 1 << 20 };
#define DRAFT ".draft"

static int check_key(const char *key)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-";
    const char *dot = strchr(key, '.');
    if (!dot || dot == key || !dot[1] || strlen(dot + 1) > REPL_NAME_MAX || key[strspn(key, plain)])
        return fail(-EINVAL, "a name has up to %d letters, digits and any of \"._-\"",
                    REPL_NAME_MAX);
    return 0;
}

static int open_records(int root)
{
    return open_in_root(root, REPL_RECORDS, O_DIRECTORY);
}

static json_t *load(int dir, const char *key)
{
    struct stat status;
    auto_vec buffer text = {0};
    auto_fd int handle = open_at(dir, key, O_PATH | O_NOFOLLOW);
    if (fstat(handle, &status) < 0 || !S_ISREG(status.st_mode) || status.st_size > RECORD_MAX)
        return NULL;
    auto_fd int fd = reopen(handle, O_RDONLY | O_NONBLOCK);
    vec_reserve(&text, (size_t)status.st_size + 1);
    ssize_t size = read(fd, text.at, (size_t)status.st_size);
    json_auto_t *record = size > 0 ? json_loadb(text.at, (size_t)size, 0, NULL) : NULL;
    /* A damaged one is of a REPL that cannot be reached, which is like one that has ended. */
    return json_is_object(record) ? json_incref(record) : json_object();
}

int repl_record_read(int root, const char *key, json_t **record)
{
    TRY(check_key(key));
    auto_fd int dir = open_records(root);
    *record = dir < 0 ? NULL : load(dir, key);
    return *record ? 0
                   : fail(-ENOENT,
                          "it has no %.*s \"%.80s\": none was started, or it was removed, "
                          "or a rollback went to before its start",
                          REPL_TITLE(key));
}

int repl_record_write(int root, const char *key, const json_t *record)
{
    auto_free char *text = must(json_dumps(record, JSON_COMPACT));
    if (strlen(text) > RECORD_MAX)
        return fail(-E2BIG, "its options may have up to 1 MiB");
    auto_fd int parent = make_parents_in_root(root, REPL_RECORDS);
    TRY(parent);
    if (mkdirat(parent, strrchr(REPL_RECORDS, '/') + 1, 0700) < 0 && errno != EEXIST)
        return fail_errno("make " REPL_RECORDS);
    auto_fd int dir = open_records(root);
    TRY(dir);
    TRY(remove_tree(dir, DRAFT));
    auto_fd int fd = openat(dir, DRAFT, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return fail_errno("write to " REPL_RECORDS);
    TRY(write_all(fd, text, strlen(text)));
    return renameat(dir, DRAFT, dir, key) < 0 ? fail_errno("write to " REPL_RECORDS) : 0;
}

int repl_record_remove(int root, const char *key)
{
    auto_fd int dir = open_records(root);
    TRY(dir);
    return remove_tree(dir, key);
}

json_t *repl_records_read(int root)
{
    auto_fd int dir = open_records(root);
    auto_strings string_list keys = {0};
    json_t *records = json_object();
    if (dir >= 0)
        list_dir(dir, &keys);
    string_list_sort(&keys);
    for (size_t i = 0; i < keys.count && i < REPLS_MAX; i++)
        if (check_key(keys.at[i]) == 0)
            json_object_set_new(records, keys.at[i], load(dir, keys.at[i]));
    return records;
}

int repl_record_add(int root, const char *key, const struct job *job, json_t *options)
{
    TRY(check_key(key));
    json_auto_t *records = repl_records_read(root);
    const char *other;
    json_t *record;
    if (json_object_get(records, key))
        return fail(-EEXIST, "there is one of that name");
    if (json_object_size(records) >= REPLS_MAX)
        return fail(-EDQUOT, "there may be %d shells and kernels; remove some", REPLS_MAX);
    /* After a crash, the files can be newer than the count of jobs. */
    json_object_foreach(records, other, record)
        if (field_number(record, "job") == (double)job->facts.id) {
            json_object_del(record, "job");
            TRY(repl_record_write(root, other, record));
        }
    json_auto_t *added = json_pack("{sI si sO s[]}", "job", (json_int_t)job->facts.id, "pid",
                                   job->facts.pid, "options", options, "earlier");
    return added ? repl_record_write(root, key, added)
                 : fail(-EBADMSG, "malformed request: there are no options");
}

struct job *repl_record_job(const json_t *record, const struct jobs *jobs)
{
    struct job *job = jobs_find(jobs, (uint64_t)json_integer_value(json_object_get(record, "job")));
    return job && job->facts.mode == JOB_REPL && job->facts.pid == field_number(record, "pid")
               ? job
               : NULL;
}
