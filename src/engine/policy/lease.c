#include "engine/policy/lease.h"

#include <time.h>

#include "base/fields.h"
#include "base/home.h"
#include "base/io.h"
#include "base/labels.h"
#include "engine/policy/owner.h"
#include "store/manifest.h"

static double wall_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (double)nanoseconds_of(now) / 1e9;
}

static json_t *copy_of(const json_t *object)
{
    return json_is_object(object) ? json_copy((json_t *)object) : json_object();
}

/* Takes over the value. */
static void set_if(json_t *terms, const char *key, bool is_wanted, json_t *value)
{
    json_auto_t *held = value;
    if (is_wanted)
        json_object_set(terms, key, held);
    else
        json_object_del(terms, key);
}

static void end_after(json_t *terms, double seconds)
{
    set_if(terms, "expires", seconds > 0, json_real(wall_clock() + seconds));
}

static int change_labels(json_t *terms, const json_t *change)
{
    TRY(labels_check(change));
    json_t *labels = copy_of(json_object_get(terms, "labels"));
    labels_update(labels, change);
    int result = labels_check(labels);
    set_if(terms, "labels", json_object_size(labels), labels);
    return result;
}

static int change_owner(json_t *terms, bool is_owned, int client)
{
    json_t *owner = NULL;
    if (is_owned)
        TRY(owner_identify(client, &owner));
    set_if(terms, "owner", is_owned, owner);
    return 0;
}

int lease_revise(const json_t *old, const json_t *asked, int client, json_t **terms)
{
    json_auto_t *revised = copy_of(old);
    double ttl = field_number(asked, "ttl");
    if (json_object_get(asked, "ttl")) {
        set_if(revised, "ttl", ttl > 0, json_real(ttl));
        end_after(revised, ttl);
    }
    if (json_object_get(asked, "labels"))
        TRY(change_labels(revised, json_object_get(asked, "labels")));
    if (json_object_get(asked, "owned"))
        TRY(change_owner(revised, field_flag(asked, "owned"), client));
    *terms = json_incref(revised);
    return 0;
}

int lease_draft(const json_t *parent, const json_t *asked, int client, json_t **terms)
{
    json_auto_t *inherited = copy_of(parent);
    if (json_object_get(asked, "labels"))
        json_object_del(inherited, "labels");
    return lease_revise(inherited, asked, client, terms);
}

json_t *lease_renewed(const json_t *old, double seconds)
{
    json_t *terms = copy_of(old);
    end_after(terms, seconds < 0 ? field_number(old, "ttl") : seconds);
    return terms;
}

static int take_up(struct lease *lease, json_t *terms)
{
    int owner = owner_open(json_object_get(terms, "owner"));
    *lease = (struct lease){json_incref(terms), field_number(terms, "expires"), owner};
    return owner >= 0 || owner == -ESRCH || owner == -ENOENT ? 0 : owner;
}

static int store_terms(const json_t *terms, const struct store *store, bool sync)
{
    auto_free char *text = must(json_dumps(terms, JSON_COMPACT));
    return manifest_publish(store, SANDBOX_LEASE, &(buffer){text, strlen(text), 0}, sync);
}

int lease_replace(struct lease *lease, json_t *terms, const struct store *store, bool sync)
{
    if (json_equal(lease->terms, terms))
        return 0;
    struct lease next = LEASE_NONE;
    int result = take_up(&next, terms);
    if (result == 0 && (lease->terms || json_object_size(terms)))
        result = store_terms(terms, store, sync);
    lease_free(result < 0 ? &next : lease);
    if (result == 0)
        *lease = next;
    return result;
}

int lease_begin(struct lease *lease, json_t *terms, const struct store *store)
{
    double expires = field_number(terms, "expires"), ttl = field_number(terms, "ttl");
    json_auto_t *own = expires > 0 && ttl > 0 && expires < wall_clock() + ttl
                           ? lease_renewed(terms, ttl)
                           : copy_of(terms);
    return lease_replace(lease, own, store, false);
}

int lease_load(struct lease *lease, int dir)
{
    auto_vec buffer text = {0};
    int result = read_file(dir, SANDBOX_LEASE, &text);
    if (result < 0)
        return result == -ENOENT ? 0 : result;
    json_auto_t *terms = json_loadb(text.at, text.count, 0, NULL);
    return take_up(lease, terms);
}

void lease_free(struct lease *lease)
{
    json_decref(lease->terms);
    close_fd(&lease->owner);
    *lease = LEASE_NONE;
}

bool lease_is_over(const struct lease *lease)
{
    return lease->owner == -ESRCH || (lease->expires > 0 && lease->expires <= wall_clock());
}

/* The monotonic clock stands still while the machine sleeps, so no wait is long. */
int64_t lease_due(const struct lease *lease)
{
    enum { WAIT_MAX = 10 };
    if (lease->expires <= 0)
        return 0;
    double left = lease->expires - wall_clock();
    return monotonic_ns() + (int64_t)((left < 0 ? 0 : left < WAIT_MAX ? left : WAIT_MAX) * 1e9);
}

/* The file is written as the sandbox is announced. */
static double time_of_creation(int dir)
{
    struct statx status = {0};
    statx(dir, SANDBOX_WORKSPACE, 0, STATX_BTIME | STATX_MTIME, &status);
    struct statx_timestamp time =
        status.stx_mask & STATX_BTIME ? status.stx_btime : status.stx_mtime;
    return (double)time.tv_sec + time.tv_nsec / 1e9;
}

void lease_describe(const json_t *terms, int dir, json_t *row)
{
    double created = time_of_creation(dir);
    json_object_update_new(row, json_pack("{sf sf sO? sO? sO? so}", "created", created, "age",
                                          wall_clock() - created, "expires",
                                          json_object_get(terms, "expires"), "ttl",
                                          json_object_get(terms, "ttl"), "owner",
                                          json_object_get(json_object_get(terms, "owner"), "pid"),
                                          "labels", copy_of(json_object_get(terms, "labels"))));
}
