/* What clients are told of guests: one, a list of them, and metrics. */
#include <sys/statvfs.h>
#include <time.h>

#include "base/fields.h"
#include "base/io.h"
#include "base/labels.h"
#include "serve/handlers.h"
#include "serve/libraries.h"
#include "serve/lifecycle.h"
#include "serve/pages.h"

enum { SAMPLES_KEPT = 64 };

/* Its limits, or else what the machine has. */
struct capacity {
    json_int_t cpus, memory, disk;
};

static double limit_of(const struct server *server, const json_t *record, const char *key)
{
    return field_number(record, key) ?: field_number(server->policy, key);
}

static struct capacity capacity_of(const struct server *server, const json_t *record)
{
    struct statvfs store = {0};
    double cpus = limit_of(server, record, "cpus");
    statvfs(server->store, &store);
    return (struct capacity){cpus ? (json_int_t)(cpus + 0.99) : sysconf(_SC_NPROCESSORS_ONLN),
                             (json_int_t)limit_of(server, record, "memory")
                                 ?: sysconf(_SC_PHYS_PAGES) * getpagesize(),
                             (json_int_t)limit_of(server, record, "disk")
                                 ?: (json_int_t)(store.f_blocks * store.f_frsize)};
}

static const char *state_name(struct guest *guest)
{
    return guest_state(guest) == GUEST_PAUSED ? "paused" : "running";
}

static json_t *describe(struct guest *guest, const json_t *record)
{
    struct capacity capacity = capacity_of(guest->server, record);
    json_int_t kept = (json_int_t)field_number(record, "pausedRetentionSeconds");
    bool expires = kept && field_flag(record, "paused");
    json_t *row = guest_access_json(guest);
    json_object_update_new(
        row, json_pack("{so so sI sI sI ss so? so? sO sO s{sb ss}}", "startedAt",
                       time_json(field_number(record, "started")), "endAt",
                       time_json(field_number(record, "ends")), "cpuCount", capacity.cpus,
                       "memoryMB", capacity.memory >> 20, "diskSizeMB", capacity.disk >> 20,
                       "state", state_name(guest), "pausedRetentionSeconds",
                       kept ? json_integer(kept) : NULL, "expiresAt",
                       expires ? time_json(field_number(record, "pausedAt") + (double)kept) : NULL,
                       "metadata", json_object_get(record, "metadata"), "network",
                       json_object_get(record, "network"), "lifecycle", "autoResume",
                       field_flag(record, "autoResume"), "onTimeout",
                       field_flag(record, "autoPause") ? "pause" : "kill"));
    return row;
}

int answer_info(struct rpc *rpc)
{
    json_auto_t *record = guest_record(rpc->guest);
    if (guest_probe(rpc->guest) == GUEST_GONE)
        return guest_check_running(rpc->guest);
    return reply_json(rpc, 200, describe(rpc->guest, record));
}

/* It is a query of its own, whose keys and values the SDKs have encoded once more. */
static json_t *read_metadata(const char *text)
{
    json_t *wanted = json_object();
    auto_free char *pairs = copy_string(text);
    for (char *rest = pairs, *value; *text && (value = strsep(&rest, "&"));) {
        char *key = strsep(&value, "=");
        for (int times = 0; value && times < 2; times++) {
            lib.MHD_http_unescape(key);
            lib.MHD_http_unescape(value);
        }
        if (json_object_set_new(wanted, key, json_string(value)) < 0)
            return json_decref(wanted), NULL;
    }
    return wanted;
}

static int read_time(const char *text, double *seconds)
{
    struct tm parts = {0};
    char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &parts);
    double fraction = rest && *rest == '.' ? strtod(rest, &rest) : 0;
    if (!rest || !(rest = strptime(rest, "%z", &parts)) || *rest)
        return fail(-EINVAL, "bad request: \"%.80s\" is not a time as in RFC 3339", text);
    long offset = parts.tm_gmtoff;
    *seconds = (double)(timegm(&parts) - offset) + fraction;
    return 0;
}

/* A client has a sandbox's start only to the millisecond. */
static bool is_listed(const struct rpc *rpc, struct guest *guest, const json_t *record,
                      double after)
{
    const char *states = field_text(rpc->query, "state");
    const char *template = field_text(rpc->query, "template");
    return (!*states || strstr(states, state_name(guest))) &&
           (!*template || strcmp(template, field_text(record, "templateID")) == 0) &&
           field_number(record, "started") + 0.001 >= after;
}

int answer_list(struct rpc *rpc)
{
    json_auto_t *metadata = read_metadata(field_text(rpc->query, "metadata"));
    const char *since = field_text(rpc->query, "startedAfter");
    scoped(guests_release) guest_list all = {0};
    scoped(page_free) page rows = {0};
    double after = 0;
    if (!metadata)
        return fail(-EINVAL, "bad request: metadata is written as K=V&K=V");
    if (*since)
        TRY(read_time(since, &after));
    guests_hold_all(rpc->server, &all);
    vec_each(guest, &all) {
        json_auto_t *record = guest_record(*guest);
        if (is_listed(rpc, *guest, record, after) &&
            labels_match(json_object_get(record, "metadata"), metadata))
            page_add(&rows, field_number(record, "started"), (*guest)->id,
                     describe(*guest, record));
    }
    return page_reply(rpc, &rows);
}

/* Its use of the processor is that since the sample before, or since its start. */
static void add_sample(struct guest *guest, const json_t *info)
{
    auto_locked(&guest->lock);
    struct capacity capacity = capacity_of(guest->server, guest->record);
    const json_t *last = json_array_get(guest->samples, json_array_size(guest->samples) - 1);
    double now = wall_seconds(), cpu_time = field_number(info, "cpu_time");
    double span =
        now - (last ? field_number(last, "time") : field_number(guest->record, "started"));
    double share = (cpu_time - field_number(last, "cpuTime")) / span / (double)capacity.cpus;
    json_array_append_new(
        guest->samples,
        json_pack("{so sI sI sf sI sI si sI sI sf sf}", "timestamp", time_json(now),
                  "timestampUnix", (json_int_t)now, "cpuCount", capacity.cpus, "cpuUsedPct",
                  share > 1   ? 100
                  : share > 0 ? 100 * share
                              : 0,
                  "memUsed", (json_int_t)field_number(info, "memory"), "memTotal", capacity.memory,
                  "memCache", 0, "diskUsed", (json_int_t)field_number(info, "disk"), "diskTotal",
                  capacity.disk, "time", now, "cpuTime", cpu_time));
    if (json_array_size(guest->samples) > SAMPLES_KEPT)
        json_array_remove(guest->samples, 0);
}

/* A sample walks the sandbox's memory, so one is taken only when a client asks. */
int answer_metrics(struct rpc *rpc)
{
    struct guest *guest = rpc->guest;
    double start = strtod(field_text(rpc->query, "start"), NULL);
    double end = strtod(field_text(rpc->query, "end"), NULL);
    auto_free char *text = NULL;
    if (guest_state(guest) == GUEST_RUNNING) {
        TRY(deltabox_info(guest->sandbox, &text));
        json_auto_t *info = json_loads(text, 0, NULL);
        add_sample(guest, info);
    }
    json_t *list = json_array();
    auto_locked(&guest->lock);
    for (size_t i = 0; i < json_array_size(guest->samples); i++) {
        json_t *sample = json_array_get(guest->samples, i);
        double time = field_number(sample, "timestampUnix");
        if (time >= start && (!end || time <= end))
            json_array_append(list, sample);
    }
    return reply_json(rpc, 200, list);
}
