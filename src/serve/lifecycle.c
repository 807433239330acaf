#include "serve/lifecycle.h"

#include <stdio.h>

#include "base/fields.h"
#include "base/io.h"
#include "base/view.h"
#include "serve/handlers.h"
#include "serve/network.h"

/* The SDKs choose what they ask for by the version of E2B's daemon, envd. */
#define ENVD_VERSION "0.6.4"
/* The SDKs make the names of a sandbox's ports from it. No such name resolves. */
#define DOMAIN "deltabox.invalid"

enum { DEFAULT_LIFE = 300 };

static _Thread_local char last_notice[512];

void lifecycle_note(const char *notice)
{
    snprintf(last_notice, sizeof last_notice, "%s", notice);
}

int lifecycle_read_end(const struct rpc *rpc, double *ends)
{
    double longest = rpc->server->longest_life;
    double seconds = DEFAULT_LIFE < longest ? DEFAULT_LIFE : longest;
    TRY(unpack_given(rpc->in, "{s?F}", "timeout", &seconds));
    if (seconds < 0 || seconds > longest)
        return fail(-EINVAL, "on this server a timeout is from 0 to %.0f seconds", longest);
    *ends = wall_seconds() + seconds;
    return 0;
}

json_t *guest_access_json(struct guest *guest)
{
    json_auto_t *record = guest_record(guest);
    return json_pack("{ss ss ss ss ss ss ss}", "sandboxID", guest->id, "templateID",
                     field_text(record, "templateID"), "clientID", "deltabox", "envdVersion",
                     ENVD_VERSION, "domain", DOMAIN, "envdAccessToken", guest->token,
                     "trafficAccessToken", guest->token);
}

/* One that has gone is not asked, since its name may be another's by now. */
static int kill_guest(struct guest *guest)
{
    if (guest_state(guest) == GUEST_GONE)
        return guest_check_running(guest);
    int result = deltabox_destroy(guest->sandbox);
    if (result == 0 || result == -ENOENT)
        guest_forget(guest);
    return result;
}

/* A stop leaves out the processes that cannot be saved, so a checkpoint first fails for those. */
static int pause_guest(struct guest *guest, bool with_memory, bool must_be_whole)
{
    char id[DELTABOX_ID_SIZE];
    if (with_memory && must_be_whole)
        TRY(guest_checkpoint(guest, "pause", true, id));
    TRY(guest_update(guest, json_pack("{sb sb sf}", "paused", true, "withMemory", with_memory,
                                      "pausedAt", wall_seconds())));
    guest_set_state(guest, GUEST_PAUSED);
    int result = handle_call(guest->sandbox, json_pack("{ss}", "verb", "stop"), NULL);
    if (result < 0) {
        guest_set_state(guest, GUEST_RUNNING);
        CLEAN_UP(guest_update(guest, json_pack("{sb}", "paused", false)));
    }
    return result;
}

/* It runs even if this fails, so that a second try reaches its files. */
static int revive(struct guest *guest, bool was_stopped_whole)
{
    auto_message struct message reply = {0};
    TRY(handle_call(guest->sandbox, json_pack("{ss}", "verb", "revive"), &reply));
    const char *notice = field_text(reply.body, "notice");
    if (field_flag(reply.body, "lost") || (!was_stopped_whole && !*notice && *last_notice))
        return fail(-ESTALE, "the sandbox \"%s\" runs again, but: %s", guest->id,
                    *notice ? notice : last_notice);
    return 0;
}

/* Programs tell by the boot's id that the pids in their lock files mean nothing any more. */
static int reboot(struct guest *guest)
{
    struct deltabox_command renewal = {
        .argv = (const char *[]){"/bin/sh", "-c", "cat /proc/sys/kernel/random/uuid >" VIEW_BOOT_ID,
                                 NULL},
        .cwd = "/",
        .user = geteuid() == 0 || field_flag(guest->record, "hasImage") ? "0" : NULL};
    scoped(deltabox_result_free) struct deltabox_result result = {0};
    char id[DELTABOX_ID_SIZE];
    TRY(deltabox_exec(guest->sandbox, &renewal, NULL, &result));
    TRY(guest_checkpoint(guest, "reboot", false, id));
    return deltabox_rollback(guest->sandbox, id, DELTABOX_REBUILD | DELTABOX_DISCARD, NULL);
}

static int resume_guest(struct guest *guest, double ends, bool with_memory)
{
    json_auto_t *record = guest_record(guest);
    bool was_paused = field_flag(record, "paused");
    deltabox *resumed = NULL;
    *last_notice = 0;
    TRY(deltabox_connect(guest->sandbox->name, &resumed));
    deltabox_close(resumed);
    int result = with_memory && (!was_paused || field_flag(record, "withMemory"))
                     ? revive(guest, was_paused)
                     : reboot(guest);
    scoped(error_clear) struct error failure = {0};
    error_keep(&failure, result);
    TRY(guest_update(guest, json_pack("{sb sf}", "paused", false, "ends", ends)));
    guest_set_state(guest, GUEST_RUNNING);
    guest_renew_watchers(guest);
    return error_raise(&failure);
}

int guest_wake(struct guest *guest, bool is_used)
{
    if (!is_used || guest_state(guest) != GUEST_PAUSED)
        return guest_check_running(guest);
    auto_locked(&guest->changing);
    double life = field_number(guest->record, "life");
    if (guest_state(guest) == GUEST_PAUSED && field_flag(guest->record, "autoResume"))
        TRY(resume_guest(guest, wall_seconds() + life, true));
    return guest_check_running(guest);
}

static bool is_due(struct guest *guest)
{
    json_auto_t *record = guest_record(guest);
    double kept = field_number(record, "pausedRetentionSeconds");
    if (field_flag(record, "paused"))
        return kept && field_number(record, "pausedAt") + kept <= wall_seconds();
    return field_number(record, "ends") <= wall_seconds() &&
           (guest_state(guest) == GUEST_RUNNING || !field_flag(record, "autoPause"));
}

/* Its time is up, so a process that cannot be saved does not keep it running. */
static int expire(struct guest *guest)
{
    auto_locked(&guest->changing);
    const json_t *record = guest->record;
    if (guest_state(guest) == GUEST_GONE || !is_due(guest))
        return 0;
    if (!field_flag(record, "autoPause") || field_flag(record, "paused"))
        return kill_guest(guest);
    return pause_guest(guest, field_flag(record, "autoPauseMemory"), false);
}

void guests_expire(struct server *server)
{
    scoped(guests_release) guest_list all = {0};
    guests_hold_all(server, &all);
    vec_each(guest, &all) {
        int result = is_due(*guest) ? expire(*guest) : 0;
        if (result < 0 && guest_explain(*guest, result) != -EHOSTDOWN)
            fprintf(stderr, "deltabox: %s\n", deltabox_error());
    }
}

int answer_kill(struct rpc *rpc)
{
    auto_locked(&rpc->guest->changing);
    return kill_guest(rpc->guest);
}

int answer_pause(struct rpc *rpc)
{
    int with_memory = true;
    TRY(unpack_given(rpc->in, "{s?b}", "memory", &with_memory));
    auto_locked(&rpc->guest->changing);
    TRY(guest_check_running(rpc->guest));
    int result = pause_guest(rpc->guest, with_memory, true);
    /* The SDKs take a conflict to mean that it is paused already. */
    return result == -EBUSY || result == -ESTALE ? -ENOTSUP : result;
}

/* It only ever adds time. */
int answer_connect(struct rpc *rpc)
{
    struct guest *guest = rpc->guest;
    int with_memory = true;
    double ends;
    TRY(lifecycle_read_end(rpc, &ends));
    TRY(unpack_given(rpc->in, "{s?b}", "memory", &with_memory));
    TRY(refuse_fields(rpc->in, (const char *[]){"memoryMB", "cpuCount", NULL}));
    auto_locked(&guest->changing);
    if (guest_probe(guest) == GUEST_PAUSED) {
        TRY(resume_guest(guest, ends, with_memory));
        return reply_json(rpc, 201, guest_access_json(guest));
    }
    TRY(guest_check_running(guest));
    if (ends > field_number(guest->record, "ends"))
        TRY(guest_update(guest, json_pack("{sf}", "ends", ends)));
    return reply_json(rpc, 200, guest_access_json(guest));
}

int answer_timeout(struct rpc *rpc)
{
    double ends;
    TRY(lifecycle_read_end(rpc, &ends));
    auto_locked(&rpc->guest->changing);
    TRY(guest_check_running(rpc->guest));
    return guest_update(rpc->guest, json_pack("{sf}", "ends", ends));
}

int answer_network(struct rpc *rpc)
{
    struct guest *guest = rpc->guest;
    json_auto_t *network = NULL;
    TRY(network_read(rpc->server, rpc->in, json_object_get(rpc->in, "allow_internet_access"),
                     &network));
    auto_locked(&guest->changing);
    TRY(guest_check_running(guest));
    TRY(network_apply(rpc->server, guest->sandbox, network));
    return guest_update(guest, json_pack("{sO}", "network", network));
}

int answer_health(struct rpc *rpc)
{
    guest_probe(rpc->guest);
    return guest_check_running(rpc->guest);
}
