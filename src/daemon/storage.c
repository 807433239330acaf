#include "daemon/storage.h"

#include <sys/file.h>

#include "base/fields.h"
#include "base/index.h"
#include "base/io.h"
#include "base/labels.h"
#include "base/text.h"
#include "engine/persist/catalog.h"
#include "engine/policy/lease.h"
#include "fs/volume/kept_bases.h"
#include "fs/volume/volume_set.h"

static json_int_t measure(int dir, const char *name)
{
    scoped(index_free) struct index seen = {0};
    return (json_int_t)disk_used_once(dir, name, &seen);
}

/* With the kept bases that it links to. */
static json_int_t measure_volume_set(const char *id)
{
    auto_fd int volume_sets = host_open_in_store(HOME_VOLUME_SETS, open_dir);
    json_int_t bytes = measure(volume_sets, id);
    for (size_t i = 1; i < VOLUME_MAX; i++) {
        char target[PATH_MAX];
        const char *name = SHORT_TEXT("%s/" SNAPSHOT_NAME, id, i);
        if (read_link(volume_sets, name, target) == 0)
            bytes += measure(volume_sets, SHORT_TEXT("%s/.", name));
    }
    return bytes;
}

/* `known` has the volume sets that are measured already. */
static json_int_t measure_volumes(int sandbox_dir, json_t *known)
{
    auto_vec buffer id = {0};
    if (read_file(sandbox_dir, SANDBOX_VOLUMES, &id) < 0 || id.count != ID_LENGTH)
        return 0;
    if (!json_object_get(known, id.at))
        json_object_set_new(known, id.at, json_integer(measure_volume_set(id.at)));
    return json_integer_value(json_object_get(known, id.at));
}

/* As it is stored. The client puts newer figures in their place if a keeper answers. */
static void add_history(int dir, json_t *row)
{
    size_t count;
    uint64_t size;
    json_object_update_new(row, catalog_count(dir, &count, &size) < 0
                                    ? json_pack("{so}", "error", printable_json(error_text()))
                                    : json_pack("{sI sI}", "checkpoints", (json_int_t)count, "size",
                                                (json_int_t)size));
}

/* NULL for one that is not whole yet, or is at its end, or lacks a wanted label. */
static json_t *describe(int dir, const char *name, const json_t *wanted, json_t *volume_sets)
{
    auto_vec buffer workspace = {0};
    scoped(lease_free) struct lease lease = LEASE_NONE;
    if (dir < 0 || is_saved_template(name) || read_file(dir, SANDBOX_WORKSPACE, &workspace) < 0)
        return NULL;
    lease_load(&lease, dir);
    if (lease_is_over(&lease) || !labels_match(json_object_get(lease.terms, "labels"), wanted))
        return NULL;
    json_t *row = json_pack("{ss so sI}", "name", name, "workspace", printable_json(workspace.at),
                            "disk", measure(dir, ".") + measure_volumes(dir, volume_sets));
    lease_describe(lease.terms, dir, row);
    add_history(dir, row);
    return row;
}

int serve_list(const struct message *request, struct message *reply)
{
    auto_fd int sandboxes = host_open_in_store(HOME_SANDBOXES, open_dir);
    auto_strings string_list names = {0};
    json_auto_t *volume_sets = json_object();
    TRY(sandboxes);
    TRY(list_dir(sandboxes, &names));
    string_list_sort(&names);
    json_t *all = json_array();
    reply->body = json_pack("{so}", "list", all);
    vec_each(name, &names) {
        auto_fd int dir = sandbox_dir_open(sandboxes, *name);
        json_array_append_new(
            all, describe(dir, *name, json_object_get(request->body, "labels"), volume_sets));
    }
    return 0;
}

static json_t *read_limits(int dir)
{
    static const char *const keys[] = {"memory", "cpus", "pids", "disk", "timeout"};
    json_auto_t *policy = catalog_read_policy(dir);
    json_t *limits = json_object();
    for (size_t i = 0; i < COUNT(keys); i++)
        json_object_set(limits, keys[i], json_object_get(policy, keys[i]));
    return limits;
}

int serve_info(const struct message *request, struct message *reply)
{
    const char *name;
    TRY(message_unpack(request, "{ss}", "name", &name));
    auto_fd int sandboxes = host_open_in_store(HOME_SANDBOXES, open_dir);
    auto_fd int dir = sandbox_dir_open(sandboxes, name);
    json_auto_t *volume_sets = json_object();
    TRY(dir);
    if (!(reply->body = json_pack("{so}", "row", describe(dir, name, NULL, volume_sets))))
        return fail(-ENOENT, "no sandbox named \"%s\"", name);
    return json_object_set_new(json_object_get(reply->body, "row"), "limits", read_limits(dir));
}

static const char *part_of(const char *name)
{
    return strcmp(name, HOME_SANDBOXES) == 0 || strcmp(name, HOME_VOLUME_SETS) == 0 ? "sandboxes"
           : strcmp(name, HOME_IMAGES) == 0                                         ? "images"
           : strcmp(name, HOME_COMMITS) == 0                                        ? "undo"
                                                                                    : "other";
}

static void add_to(json_t *object, const char *key, uint64_t bytes)
{
    json_t *sum = json_object_get(object, key);
    json_integer_set(sum, json_integer_value(sum) + (json_int_t)bytes);
}

/* One that is in use is a sandbox's copy of its workspace. */
static int add_kept_bases(json_t *usage)
{
    auto_vec kept_base_list list = {0};
    auto_fd int all = host_open_in_store(HOME_KEPT_BASES, open_dir);
    TRY(all < 0 ? all : kept_bases_list(all, 0, &list));
    vec_each(base, &list) {
        uint64_t bytes = (uint64_t)measure(all, base->name);
        add_to(usage, base->is_used ? "sandboxes" : "bases", bytes);
        add_to(usage, "total", bytes);
    }
    return 0;
}

/* What a template shares with sandboxes counts as the template's, since it outlasts them. */
static void set_templates_apart(json_t *usage)
{
    scoped(index_free) struct index seen = {0};
    json_auto_t *volume_sets = json_object();
    auto_strings string_list names = {0};
    auto_fd int sandboxes = host_open_in_store(HOME_SANDBOXES, open_dir);
    uint64_t bytes = 0, all = (uint64_t)field_number(usage, "sandboxes");
    list_dir(sandboxes, &names);
    vec_each(name, &names) {
        auto_fd int dir = is_saved_template(*name) ? open_dir(sandboxes, *name) : -1;
        if (dir >= 0) {
            bytes += disk_used_once(dir, ".", &seen);
            measure_volumes(dir, volume_sets);
        }
    }
    const char *id;
    const json_t *size;
    json_object_foreach(volume_sets, id, size)
        bytes += (uint64_t)json_integer_value(size);
    bytes = bytes < all ? bytes : all;
    json_object_update_new(usage, json_pack("{sI sI}", "templates", (json_int_t)bytes, "sandboxes",
                                            (json_int_t)(all - bytes)));
}

int serve_usage(const struct message *request, struct message *reply)
{
    (void)request;
    scoped(index_free) struct index seen = {0};
    auto_strings string_list names = {0};
    auto_fd int store = host_open_in_store(".", open_dir);
    TRY(store);
    TRY(list_dir(store, &names));
    reply->body = json_pack("{si si si si si si}", "total", 0, "sandboxes", 0, "bases", 0, "images",
                            0, "undo", 0, "other", 0);
    vec_each(name, &names) {
        if (strcmp(*name, HOME_KEPT_BASES) == 0 && add_kept_bases(reply->body) == 0)
            continue;
        uint64_t bytes = disk_used_once(store, *name, &seen);
        add_to(reply->body, part_of(*name), bytes);
        add_to(reply->body, "total", bytes);
    }
    set_templates_apart(reply->body);
    return 0;
}

/* Commits are undone from the newest back, so the oldest go first. A record leaves by a rename,
 * since half of one must never be applied. */
static int expire_records(int all, const char *sandbox, double age, json_t *freed)
{
    static const char trash[] = ".expired";
    auto_strings string_list names = {0};
    auto_fd int dir = open_dir(all, sandbox);
    TRY(remove_tree(all, trash));
    if (dir < 0 || list_dir(dir, &names) < 0)
        return 0;
    string_list_sort(&names);
    vec_each(name, &names) {
        struct stat status;
        if (fstatat(dir, *name, &status, 0) < 0 ||
            (age > 0 && difftime(time(NULL), status.st_mtime) < age))
            break;
        if (renameat(dir, *name, all, trash) < 0)
            return fail_errno("remove an undo record");
        add_to(freed, "records", 1);
        add_to(freed, "bytes", disk_used(all, trash));
        TRY(remove_tree(all, trash));
    }
    unlinkat(all, sandbox, AT_REMOVEDIR);
    return 0;
}

static int expire_bases(struct message *reply)
{
    reply->body = json_pack("{sI}", "bytes", (json_int_t)kept_bases_sweep(true));
    return 0;
}

int serve_expire(const struct message *request, struct message *reply)
{
    if (field_flag(request->body, "bases"))
        return expire_bases(reply);
    const char *only = NULL;
    double age;
    auto_strings string_list names = {0};
    TRY(message_unpack(request, "{s?s sF}", "name", &only, "age", &age));
    reply->body = json_pack("{si si}", "records", 0, "bytes", 0);
    auto_fd int all = host_open_in_store(HOME_COMMITS, open_dir);
    if (all == -ENOENT)
        return 0;
    TRY(all);
    if (flock(all, LOCK_EX) < 0)
        return fail_errno("wait for a commit");
    TRY(list_dir(all, &names));
    vec_each(name, &names)
        if (!only || strcmp(only, *name) == 0)
            TRY(expire_records(all, *name, age, reply->body));
    return 0;
}
