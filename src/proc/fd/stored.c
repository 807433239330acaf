/* The record of a descriptor table. All that restoring relies on is checked as it is read. */
#include "base/io.h"
#include "proc/fd/socket/socket.h"

_Static_assert(sizeof(struct socket_state) == 952 && sizeof(struct lock) == 40 &&
                   sizeof(struct terminal_settings) == 104,
               "these are stored as they are, so a change needs a new format");

enum { PASSED_MAX = 100000, TERMINAL_MAX = 4096 };

static void visit_state(struct codec *codec, void *state)
{
    codec_buffer(codec, state);
}

static void visit_description(struct codec *codec, struct description *description)
{
    uint8_t kind = fd_kind_number(description->kind);
    codec_field(codec, kind);
    description->kind = fd_kind_numbered(kind);
    codec_string(codec, &description->path);
    codec_string(codec, &description->info);
    codec_field(codec, description->device);
    codec_field(codec, description->inode);
    codec_field(codec, description->mode);
    codec_field(codec, description->flags);
    codec_field(codec, description->position);
    codec_field(codec, description->peer);
    codec_field(codec, description->channel);
    codec_field(codec, description->holder_pid);
    codec_field(codec, description->fd);
    codec_plain_vec(codec, &description->passed);
    if (codec_require(codec, description->kind && description->path) && description->kind &&
        !description->kind->can_stay)
        codec_part(codec, visit_state, &description->state);
}

static void visit_channel(struct codec *codec, struct channel *channel)
{
    codec_field(codec, channel->stream);
    codec_field(codec, channel->state.capacity);
    codec_buffer(codec, &channel->state.content);
    codec_string(codec, &channel->path);
    codec_pages(codec, &channel->content);
    codec_field(codec, channel->size);
    codec_field(codec, channel->mode);
    codec_field(codec, channel->seals);
    codec_require(codec,
                  !channel->path || (*channel->path == '/' && path_is_deleted(channel->path)));
}

static void visit_mapping(struct codec *codec, const struct fd_table *table,
                          struct mapping *mapping)
{
    codec_field(codec, mapping->pid);
    codec_field(codec, mapping->start);
    codec_field(codec, mapping->size);
    codec_field(codec, mapping->offset);
    codec_field(codec, mapping->protection);
    codec_field(codec, mapping->channel);
    codec_bool(codec, &mapping->shared);
    codec_require(codec, (size_t)mapping->channel < table->channels.count &&
                             table->channels.at[mapping->channel].path &&
                             (!mapping->size ||
                              range_is_usable(mapping->start, mapping->start + mapping->size)));
}

static void visit_slots(struct codec *codec, const struct fd_table *table, slot_list *slots)
{
    int last = -1;
    codec_vec(codec, slots);
    vec_each(slot, slots) {
        codec_field(codec, slot->fd);
        codec_field(codec, slot->description);
        codec_bool(codec, &slot->close_on_exec);
        codec_bool(codec, &slot->locked);
        codec_require(codec,
                      slot->fd > last && (size_t)slot->description < table->descriptions.count);
        last = slot->fd;
    }
}

static bool socket_is_sound(const struct description *description)
{
    const struct socket_state *state = socket_state(description);
    if (description->state.count < sizeof *state)
        return false;
    for (size_t i = 0; i < COUNT(state->options); i++)
        if (state->options[i].size > sizeof state->options[i].value)
            return false;
    return state->local.size <= sizeof state->local.storage &&
           state->remote.size <= sizeof state->remote.storage &&
           (description->kind == &unix_kind ? state->family == AF_UNIX
            : description->kind == &netlink_kind
                ? state->family == AF_NETLINK
                : state->family == AF_INET || state->family == AF_INET6) &&
           (state->type == SOCK_STREAM || state->type == SOCK_DGRAM ||
            state->type == SOCK_SEQPACKET ||
            (state->type == SOCK_RAW && state->family == AF_NETLINK));
}

static bool are_callers_sound(const struct fd_table *table, const struct description *description)
{
    vec_each(passed, &description->passed)
        if (socket_state(description)->role == SOCKET_LISTENING &&
            table->descriptions.at[*passed].kind != description->kind)
            return false;
    return true;
}

static void visit_additions(struct codec *codec, struct fd_table *table)
{
    vec_each(description, &table->descriptions) {
        struct stream_part *stream = &description->stream;
        codec_field(codec, description->user);
        codec_field(codec, description->group);
        codec_field(codec, description->owner);
        codec_buffer(codec, &description->options);
        codec_field(codec, stream->size);
        if (!stream->size)
            continue;
        codec_field(codec, stream->start);
        codec_pages(codec, &stream->pages);
        codec_require(codec, stream->start < PAGES_END && stream->size < PAGES_END - stream->start);
    }
    vec_each(channel, &table->channels) {
        codec_field(codec, channel->modified);
        codec_field(codec, channel->user);
        codec_field(codec, channel->group);
        codec_string(codec, &channel->other_name);
    }
    codec_vec(codec, &table->queues);
    vec_each(queue, &table->queues) {
        codec_string(codec, &queue->name);
        codec_buffer(codec, &queue->content);
        codec_require(codec, queue->name);
    }
}

static bool is_sound(const struct fd_table *table, const struct description *description)
{
    const struct fd_kind *kind = description->kind;
    size_t count = table->descriptions.count;
    vec_each(passed, &description->passed)
        if ((size_t)*passed >= count)
            return false;
    if ((description->peer != -1 && ((size_t)description->peer >= count ||
                                     table->descriptions.at[description->peer].kind != kind)) ||
        (kind->has_channel ? (size_t)description->channel >= table->channels.count
                           : description->channel != -1) ||
        (!kind->can_stay && !description->info))
        return false;
    if (kind == &unix_kind || kind == &inet_kind || kind == &netlink_kind)
        return socket_is_sound(description) && are_callers_sound(table, description);
    if (kind == &mqueue_kind || kind == &dead_proc_kind)
        return true;
    if ((kind == &nameless_kind || kind == &deleted_dir_kind) &&
        !table->channels.at[description->channel].path)
        return false;
    return kind->matches(description) && (!kind->is_sound || kind->is_sound(description));
}

void fd_table_visit(struct codec *codec, void *part)
{
    struct fd_table *table = part;
    size_t passed = 0;
    codec_vec(codec, &table->descriptions);
    vec_each(description, &table->descriptions) {
        visit_description(codec, description);
        codec_require(codec,
                      (passed += description->passed.count) <= PASSED_MAX || !codec->reading);
    }
    codec_vec(codec, &table->channels);
    vec_each(channel, &table->channels)
        visit_channel(codec, channel);
    codec_vec(codec, &table->mappings);
    vec_each(mapping, &table->mappings)
        visit_mapping(codec, table, mapping);
    codec_vec(codec, &table->slots);
    vec_each(slots, &table->slots)
        visit_slots(codec, table, slots);
    codec_plain_vec(codec, &table->locks);
    vec_each(lock, &table->locks)
        lock->type[sizeof lock->type - 1] = lock->access[sizeof lock->access - 1] = 0;
    codec_vec(codec, &table->terminals);
    vec_each(terminal, &table->terminals) {
        codec_field(codec, terminal->settings);
        codec_buffer(codec, &terminal->typed);
        codec_buffer(codec, &terminal->printed);
        codec_require(codec, (unsigned)terminal->settings.index < TERMINAL_MAX);
    }
    if (codec_part_goes_on(codec))
        visit_additions(codec, table);
    for (size_t i = 0; codec->reading && !codec->error && i < table->descriptions.count; i++)
        codec_require(codec, is_sound(table, &table->descriptions.at[i]));
}
