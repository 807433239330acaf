#include "engine/policy/confinement.h"

#include <grp.h>

#include "base/fields.h"
#include "base/host.h"
#include "base/io.h"
#include "base/view.h"
#include "engine/policy/secrets.h"
#include "fs/oci/image.h"

int confinement_start(struct confinement *confinement, struct volume_set *volumes)
{
    json_t *record = NULL, *policy = confinement->policy;
    json_object_del(confinement->policy, "from");
    if (field_flag(policy, "setuid") &&
        (!*field_text(policy, "image") || field_flag(policy, "landlock")))
        return fail(-EINVAL, "--setuid needs --image, and does not go with --landlock");
    if (*field_text(policy, "image")) {
        TRY(image_find_record(field_text(policy, "image"), &record));
        json_object_set_new(policy, "from", record);
    }
    confinement_set_view(policy, &volumes->view);
    TRY(confinement_open_network(confinement, volumes));
    return confinement_publish(confinement);
}

/* A read-only mount does not keep a socket from being connected to. */
void confinement_hide_sockets(const string_list *read_only, string_list *hidden)
{
    auto_vec buffer text = {0};
    if (!host.privileged || read_only->count)
        read_file(AT_FDCWD, "/proc/self/net/unix", &text);
    for (char *rest = text.at, *line; (line = strsep(&rest, "\n"));) {
        const char *path = strstr(line, " /");
        if (!path || string_list_has(read_only, ++path) || string_list_has(hidden, path))
            continue;
        if (path_below_any(path, read_only) || !view_lacks(path))
            vec_push(hidden, copy_string(path));
    }
}

void confinement_set_view(const json_t *policy, struct view *view)
{
    vec_push(&view->hidden, copy_string(host.store));
    field_list(policy, "hide", &view->hidden);
    field_list(policy, "ro", &view->read_only);
    field_list(json_object_get(policy, "from"), "layers", &view->image);
    const json_t *rules = json_object_get(policy, HOME_RULES_KEY);
    home_rules_read(&view->home, rules);
    view->has_home_rules = rules;
    view->is_impersonal = field_flag(policy, "impersonal");
    view->is_flat = !rules || field_flag(policy, "flat");
    view->image_start = field_text(json_object_get(policy, "from"), "cwd");
    view->image_workspace = field_text(policy, "image_workspace");
    host.root_inside = view->image.count;
    host.allows_setuid = field_flag(policy, "setuid");
    confinement_hide_sockets(&view->read_only, &view->hidden);
}

/* The same host may lack another rule than last time: first its name, and then its address. */
static void note_refusal(void *context, const struct proxy_refusal *refusal)
{
    struct confinement *confinement = context;
    const char *what = ENDPOINT_TEXT(&refusal->target);
    auto_free char *flag = format_string("--allow %s", ENDPOINT_TEXT(&refusal->lacking));
    auto_free char *command = endpoint_command(confinement->gateway.sandbox, &refusal->lacking);
    json_t *row = refusals_note(&confinement->refusals, "network", what, flag, 1);
    if (strcmp(field_text(row, "what"), what) == 0)
        json_object_update_new(row, json_pack("{ss ss}", "flag", flag, "command", command));
}

int confinement_open_network(struct confinement *confinement, const struct volume_set *volumes)
{
    confinement->gateway.refused = note_refusal;
    confinement->gateway.context = confinement;
    secrets_recall(&confinement->gateway, volumes);
    return gateway_start(&confinement->gateway, confinement->policy);
}

int confinement_publish(struct confinement *confinement)
{
    auto_strings string_list published = {0};
    field_list(confinement->policy, "publish", &published);
    vec_each(ports, &published)
        TRY(gateway_publish(&confinement->gateway, *ports));
    return 0;
}

struct jail_spec confinement_spec(const struct confinement *confinement,
                                  const struct location *location, const struct volume_set *volumes)
{
    static char resolver[PATH_MAX], kept[PATH_MAX];
    const json_t *policy = confinement->policy;
    /* The user's own groups have no number in an image, so a process could not get them back. */
    if (!host.privileged && host_has_all_ids())
        setgroups(0, NULL);
    bool is_kept = field_flag(policy, "kept");
    if (is_kept)
        mkdirat(location->dir, SANDBOX_KEPT, 0755);
    return (struct jail_spec){
        .name = location->name,
        .shared = &volumes->shared,
        .read_only = &volumes->view.read_only,
        .covered = &volumes->covered,
        .stand_ins = &volumes->stand_ins,
        .shares_system = volumes_share_system(volumes),
        .resolver = format_into(resolver, sizeof resolver, "%s/" RESOLVER_FILE, host.store),
        .kept = is_kept ? format_into(kept, sizeof kept, "%s/" HOME_SANDBOXES "/%s/" SANDBOX_KEPT,
                                      host.store, location->name)
                        : NULL,
        .proxy_files = secrets_shown_dir(&confinement->gateway, location),
        .limits = {(uint64_t)field_number(policy, "memory"), (uint64_t)field_number(policy, "pids"),
                   field_number(policy, "cpus")},
        .file_size_limit = (uint64_t)field_number(policy, "disk"),
        .home = volumes->home[0] && volumes->home[1] ? volumes->home : "",
        .landlock = field_flag(policy, "landlock"),
    };
}

int confinement_enter(struct confinement *confinement, const struct location *location,
                      const struct instance *instance)
{
    confinement->gateway.sandbox = location->name;
    TRY(secrets_install(&confinement->gateway, location, instance->files.volumes));
    return gateway_enter(&confinement->gateway, instance->jail.pidfd);
}

static void note_hits(struct refusals *refusals, struct instance *live, enum controller controller,
                      const char *kind, const char *what)
{
    uint64_t *seen = &live->hits[controller], hits = cgroup_hits(&live->jail.cgroup, controller);
    if (hits > *seen)
        refusals_note(refusals, kind, what, SHORT_TEXT("a higher --%s", kind), hits - *seen);
    *seen = hits > *seen ? hits : *seen;
}

void confinement_gather_refusals(struct confinement *confinement, struct instance *live)
{
    struct refusals *refusals = &confinement->refusals;
    gateway_serve(&confinement->gateway);
    note_hits(refusals, live, CGROUP_MEMORY, "memory", "a process was killed, out of memory");
    note_hits(refusals, live, CGROUP_PIDS, "pids", "a new process or thread");
}

struct confinement confinement_for_fork(struct confinement *parent)
{
    gateway_close(&parent->gateway);
    json_decref(parent->refusals.rows);
    return (struct confinement){.policy = parent->policy,
                                .gateway = parent->gateway,
                                .refusals.serial = parent->refusals.serial};
}
