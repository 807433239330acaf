#include "engine/policy/confinement.h"

#include <grp.h>

#include "base/fields.h"
#include "base/io.h"
#include "base/view.h"
#include "engine/policy/secrets.h"
#include "fs/oci/image.h"

int confinement_adopt(struct sandbox *sandbox)
{
    json_t *record = NULL, *policy = sandbox->policy;
    json_object_del(sandbox->policy, "from");
    if (*field_text(policy, "image")) {
        TRY(image_find_record(field_text(policy, "image"), &record));
        json_object_set_new(policy, "from", record);
    }
    confinement_set_view(sandbox);
    TRY(confinement_open_network(sandbox));
    return confinement_publish(sandbox);
}

/* A read-only mount does not keep a socket from being connected to. */
static void hide_sockets(struct view *view)
{
    auto_vec buffer text = {0};
    read_file(AT_FDCWD, "/proc/self/net/unix", &text);
    for (char *rest = text.at, *line; (line = strsep(&rest, "\n"));) {
        const char *path = strstr(line, " /");
        if (!path || string_list_has(&view->read_only, ++path) ||
            string_list_has(&view->hidden, path))
            continue;
        if (path_below_any(path, &view->read_only) || !view_lacks(path))
            vec_push(&view->hidden, copy_string(path));
    }
}

void confinement_set_view(struct sandbox *sandbox)
{
    struct view *view = &sandbox->volumes.view;
    vec_push(&view->hidden, copy_string(host.store));
    field_list(sandbox->policy, "hide", &view->hidden);
    field_list(sandbox->policy, "ro", &view->read_only);
    field_list(json_object_get(sandbox->policy, "from"), "layers", &view->image);
    const json_t *rules = json_object_get(sandbox->policy, HOME_RULES_KEY);
    home_rules_read(&view->home, rules);
    view->has_home_rules = rules;
    view->is_flat = !rules || field_flag(sandbox->policy, "flat");
    view->image_start = field_text(json_object_get(sandbox->policy, "from"), "cwd");
    host.root_inside = view->image.count;
    if (!host.privileged || view->read_only.count)
        hide_sockets(view);
}

static void note_refusal(void *context, const struct proxy_refusal *refusal)
{
    auto_free char *flag = format_string("--allow %s", ENDPOINT_TEXT(&refusal->lacking));
    refusals_note(context, "network", ENDPOINT_TEXT(&refusal->target), flag, 1);
}

int confinement_open_network(struct sandbox *sandbox)
{
    sandbox->gateway.refused = note_refusal;
    sandbox->gateway.context = sandbox;
    secrets_recall(sandbox);
    return gateway_start(&sandbox->gateway, sandbox->policy);
}

int confinement_publish(struct sandbox *sandbox)
{
    auto_strings string_list published = {0};
    field_list(sandbox->policy, "publish", &published);
    vec_each(ports, &published)
        TRY(gateway_publish(&sandbox->gateway, *ports));
    return 0;
}

struct jail_spec confinement_spec(const struct sandbox *sandbox)
{
    static char resolver[PATH_MAX], kept[PATH_MAX];
    const struct volume_set *volumes = &sandbox->volumes;
    const json_t *policy = sandbox->policy;
    /* The user's own groups have no number in an image, so a process could not get them back. */
    if (!host.privileged && host_has_all_ids())
        setgroups(0, NULL);
    bool is_kept = field_flag(policy, "kept");
    if (is_kept)
        mkdirat(sandbox->dir, SANDBOX_KEPT, 0755);
    return (struct jail_spec){
        .name = sandbox->name,
        .last_pid = sandbox->last_pid,
        .shared = &volumes->shared,
        .read_only = &volumes->view.read_only,
        .covered = &volumes->covered,
        .stand_ins = &volumes->stand_ins,
        .shares_system = volumes_share_system(volumes),
        .resolver = format_into(resolver, sizeof resolver, "%s/" RESOLVER_FILE, host.store),
        .kept = is_kept ? format_into(kept, sizeof kept, "%s/" HOME_SANDBOXES "/%s/" SANDBOX_KEPT,
                                      host.store, sandbox->name)
                        : NULL,
        .proxy_files = secrets_shown_dir(sandbox),
        .limits = {(uint64_t)field_number(policy, "memory"), (uint64_t)field_number(policy, "pids"),
                   field_number(policy, "cpus")},
        .file_size_limit = (uint64_t)field_number(policy, "disk"),
        .home = volumes->home[0] && volumes->home[1] ? volumes->home : "",
        .landlock = field_flag(policy, "landlock"),
    };
}

int confinement_enter(struct sandbox *sandbox, struct instance *instance)
{
    TRY(secrets_install(sandbox));
    return gateway_enter(&sandbox->gateway, instance->jail.pidfd);
}
