#include "engine/persist/catalog.h"

#include "base/index.h"
#include "base/io.h"
#include "engine/persist/journal.h"
#include "engine/policy/confinement.h"
#include "fs/tree/stored.h"
#include "store/dump.h"
#include "store/manifest.h"

/* Checkpoints are listed in parts, by their numbers, so that a new one rewrites only the last. */
enum { NUMBERS_IN_PART = 32 };

struct listing {
    struct catalog *catalog;
    struct index by_number; /* while reading */
    struct checkpoint **first;
    size_t count;
};

static void visit_link(struct codec *codec, const struct listing *listing, struct checkpoint **link)
{
    const struct checkpoint *target = *link;
    while (target && !target->place)
        target = target->parent;
    uint64_t number = target ? target->number : 0;
    codec_field(codec, number);
    if (codec->reading)
        *link = number ? (struct checkpoint *)index_get(&listing->by_number, number) : NULL;
}

static void visit_entry(struct codec *codec, const struct listing *listing,
                        struct checkpoint *checkpoint)
{
    codec_lazy_part(codec, checkpoint_visit, checkpoint, &checkpoint->place);
    codec_text(codec, checkpoint->id);
    codec_field(codec, checkpoint->number);
    visit_link(codec, listing, &checkpoint->parent);
    codec_string(codec, &checkpoint->message);
    codec_strings(codec, &checkpoint->tags);
    codec_field(codec, checkpoint->time);
    codec_field(codec, checkpoint->size);
    codec_field(codec, checkpoint->process_count);
    codec_bool(codec, &checkpoint->automatic);
    codec_bool(codec, &checkpoint->files_only);
}

static void read_entry(struct codec *codec, struct listing *listing)
{
    struct history *history = &listing->catalog->sandbox->history;
    struct checkpoint *checkpoint = allocate(1, sizeof *checkpoint);
    visit_entry(codec, listing, checkpoint);
    vec_push(&history->all, checkpoint);
    if (!codec_require(codec, checkpoint->number && checkpoint->message))
        return;
    index_put(&listing->by_number, checkpoint->number, (uintptr_t)checkpoint);
    history->size += checkpoint->size;
    if (checkpoint->automatic)
        vec_push(&history->automatic, checkpoint);
}

static void visit_entries(struct codec *codec, void *part)
{
    struct listing *listing = part;
    const checkpoint_list *all = &listing->catalog->sandbox->history.all;
    size_t count = codec_count(codec, listing->count), before = all->count;
    for (size_t i = 0; i < count && !codec->error; i++) {
        if (codec->reading)
            read_entry(codec, listing);
        else
            visit_entry(codec, listing, listing->first[i]);
    }
    for (size_t i = 0; i < count && !codec->error && codec_part_goes_on(codec); i++)
        codec_string(codec, &(codec->reading ? all->at[before + i] : listing->first[i])->left_out);
}

static void visit_history(struct codec *codec, struct catalog *catalog)
{
    struct history *history = &catalog->sandbox->history;
    struct listing listing = {.catalog = catalog};
    auto_vec checkpoint_list listed = {0};
    vec_each(each, &history->all)
        if ((*each)->place || !catalog->stored_only)
            vec_push(&listed, *each);
    for (size_t done = 0; !codec->error; done += listing.count) {
        bool more = done < listed.count;
        codec_bool(codec, &more);
        if (!more)
            break;
        listing.first = codec->reading ? NULL : listed.at + done;
        for (listing.count = 0; listing.first && done + listing.count < listed.count;
             listing.count++)
            if (listing.first[listing.count]->number / NUMBERS_IN_PART !=
                listing.first[0]->number / NUMBERS_IN_PART)
                break;
        codec_part(codec, visit_entries, &listing);
    }
    visit_link(codec, &listing, &history->head);
    codec_field(codec, history->last_number);
    index_free(&listing.by_number);
}

static void visit_state(struct codec *codec, void *state)
{
    codec_file_state(codec, state);
}

static void visit_commits(struct codec *codec, struct commits *commits)
{
    codec_file_state(codec, &commits->base);
    codec_vec(codec, &commits->past);
    vec_each(past, &commits->past) {
        codec_text(codec, past->commit);
        codec_file_state(codec, &past->base);
    }
}

static void visit_json(struct codec *codec, json_t **value)
{
    auto_free char *text = *value ? json_dumps(*value, JSON_COMPACT) : NULL;
    codec_string(codec, &text);
    if (codec->reading && text)
        codec_require(codec, (*value = json_loads(text, 0, NULL)) != NULL);
}

static void visit_refusals(struct codec *codec, void *part)
{
    struct refusals *refusals = part;
    visit_json(codec, &refusals->rows);
    codec_field(codec, refusals->serial);
}

void catalog_visit(struct codec *codec, void *root)
{
    struct catalog *catalog = root;
    struct sandbox *sandbox = catalog->sandbox;
    if (!codec->reading) {
        catalog->clocks = clocks_now();
        memcpy(catalog->lower_id, sandbox->saver.recorder.record.lower, sizeof catalog->lower_id);
    }
    visit_json(codec, &sandbox->confinement.policy);
    if (codec->reading)
        confinement_set_view(sandbox->confinement.policy, &sandbox->volumes.view);
    codec_volumes(codec, &sandbox->volumes);
    codec_part(codec, visit_refusals, &sandbox->confinement.refusals);
    codec_field(codec, catalog->clocks);
    codec_field(codec, sandbox->history.size_limit);
    codec_field(codec, sandbox->history.last_pid);
    codec_field(codec, sandbox->jobs.last_id);
    codec_text(codec, sandbox->saver.stopped_at);
    codec_text(codec, catalog->lower_id);
    codec_lazy_part(codec, visit_state, sandbox->live ? &sandbox->live->files.lower : NULL,
                    &catalog->lower_place);
    visit_commits(codec, &sandbox->commits);
    visit_history(codec, catalog);
}

int catalog_load_lower(const struct catalog *catalog, struct file_state *lower)
{
    return load_part(catalog->sandbox->store, catalog->lower_place, visit_state, lower);
}

/* The parts that a manifest refers to are the refusals, the lower state, and then the lists. */
static int read_lists(struct store *store, const char *manifest, struct listing *listing)
{
    enum { PARTS_BEFORE = 2 };
    auto_codec struct codec codec = {0};
    size_t parts = 0;
    TRY(manifest_read(store, manifest, &codec));
    vec_each(place, &codec.references)
        if (place_type(*place) == RECORD_PART && ++parts > PARTS_BEFORE)
            TRY(load_part(store, *place, visit_entries, listing));
    return 0;
}

static const char *newest_manifest(int dir)
{
    return resume_record_read(dir, &(struct resume_record){0}) ? MANIFEST_WRITTEN
                                                               : MANIFEST_DURABLE;
}

json_t *catalog_read_policy(int dir)
{
    json_t *policy = NULL;
    auto_store struct store *store = store_new(dir);
    auto_codec struct codec codec = {.reading = true};
    if (manifest_read(store, newest_manifest(dir), &codec) == 0)
        visit_json(&codec, &policy);
    return policy;
}

int catalog_count(int dir, size_t *count, uint64_t *size)
{
    struct sandbox sandbox = {0};
    struct history *history = &sandbox.history;
    struct listing listing = {&(struct catalog){.sandbox = &sandbox}, .count = 0};
    bool is_warm = resume_record_read(dir, &(struct resume_record){0});
    auto_store struct store *store = history->store = store_new(dir);
    TRY(store_open(store, -1));
    int result = read_lists(store, is_warm ? MANIFEST_WRITTEN : MANIFEST_DURABLE, &listing);
    *count = history->all.count + (is_warm ? journal_count_missing(history) : 0);
    *size = history->size;
    history_free(history);
    index_free(&listing.by_number);
    return result;
}
