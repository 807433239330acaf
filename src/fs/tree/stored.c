#include "fs/tree/stored.h"

#include "base/io.h"
#include "fs/tree/content.h"

static bool is_name(const char *name)
{
    return name && *name && strlen(name) <= NAME_MAX && !strchr(name, '/') &&
           strcmp(name, "..") != 0;
}

static bool is_kind(mode_t mode)
{
    return !mode || S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode) || S_ISFIFO(mode) ||
           S_ISSOCK(mode);
}

static bool are_xattrs(const buffer *xattrs)
{
    for (size_t at = 0; at < xattrs->count;) {
        const char *key = xattrs->at + at;
        uint32_t size;
        at += strlen(key) + 1 + sizeof size;
        if (at > xattrs->count || !xattr_is_saved(key))
            return false;
        memcpy(&size, xattrs->at + at - sizeof size, sizeof size);
        if ((at += size) > xattrs->count)
            return false;
    }
    return true;
}

static int read_small(const struct node *node, char *bytes)
{
    auto_fd int fd = content_open(node);
    TRY(fd);
    return pread(fd, bytes, (size_t)node->size, 0) == node->size
               ? 0
               : fail(-EIO, "read %s", node->source_path);
}

static void visit_bytes(struct codec *codec, struct node *node)
{
    static char bytes[CONTENT_SMALL];
    if (!codec_require(codec, S_ISREG(node->mode) && node->size <= CONTENT_SMALL))
        return;
    if (!codec->reading && !node->bytes)
        codec_try(codec, read_small(node, bytes));
    codec_bytes(codec, node->bytes ? node->bytes : bytes, (size_t)node->size);
    if (codec->reading)
        node_set_bytes(node, bytes);
}

static void visit_content(struct codec *codec, struct node *node)
{
    bool carries = codec->medium->carry, has_source = node->source;
    bool has_bytes = node->bytes || (carries && has_source && node->size <= CONTENT_SMALL);
    codec_bool(codec, &has_bytes);
    if (has_bytes) {
        visit_bytes(codec, node);
        return;
    }
    codec_pages(codec, &node->content);
    codec_bool(codec, &has_source);
    if (has_source && !carries) {
        codec_object(codec, &blob_dir_type, &node->source);
        codec_string(codec, &node->source_path);
        codec_require(codec, node->source && node->source_path);
    } else if (has_source && codec_require(codec, S_ISREG(node->mode))) {
        codec_try(codec, codec->medium->carry(codec->context, &node->source, &node->source_path,
                                              (uint64_t)node->size));
    }
}

static void visit_children(struct codec *codec, struct node *node)
{
    codec_vec(codec, &node->children);
    const char *last = "";
    vec_each(child, &node->children) {
        codec_object(codec, &node_type, child);
        if (!codec->reading || !codec_require(codec, *child))
            continue;
        codec_require(codec, strcmp(last, (*child)->name) < 0 && strcmp((*child)->name, ".") != 0);
        last = (*child)->name;
    }
}

static void visit_node(struct codec *codec, void **object)
{
    struct node *node = *object;
    char *name = node ? node->name : NULL;
    codec_string(codec, &name);
    if (!node) {
        *object = node = node_new(codec_require(codec, is_name(name)) ? name : "", 0);
        free(name);
    } else if (codec->medium->carry) {
        codec_try(codec, node_list(node));
    }
    codec_field(codec, node->mode);
    codec_field(codec, node->uid);
    codec_field(codec, node->gid);
    codec_field(codec, node->mtime);
    codec_field(codec, node->size);
    codec_field(codec, node->link_group);
    codec_bool(codec, &node->opaque);
    codec_buffer(codec, &node->xattrs);
    if (codec->reading)
        codec_require(codec, is_kind(node->mode) && are_xattrs(&node->xattrs) &&
                                 (uint64_t)node->size < PAGES_END);
    if (S_ISLNK(node->mode)) {
        codec_string(codec, &node->target);
        codec_require(codec, node->target);
    }
    if (S_ISREG(node->mode) || S_ISDIR(node->mode))
        visit_content(codec, node);
    if (S_ISDIR(node->mode))
        visit_children(codec, node);
}

static void hold_node(struct store *store, void *node)
{
    (void)store;
    node_hold(node);
}

static void drop_node(struct store *store, const struct object_type *type, void *node)
{
    (void)store, (void)type;
    node_drop(node);
}

static uint64_t *place_of_node(struct store *store, void *object)
{
    struct node *node = object;
    node->store = store;
    return &node->place;
}

const struct object_type node_type = {RECORD_NODE, visit_node, hold_node, drop_node, place_of_node};

void codec_tree(struct codec *codec, struct node **tree)
{
    codec_object(codec, &node_type, tree);
    codec_require(codec, !*tree || (node_is_dir(*tree) && strcmp((*tree)->name, ".") == 0));
}

static const struct object_type layer_type;

static void visit_layer(struct codec *codec, void **object)
{
    struct layer *layer = *object = codec->reading ? layer_new(NULL, NULL, 0, NULL) : *object;
    codec_object(codec, &layer_type, &layer->below);
    codec_object(codec, &blob_dir_type, &layer->blob_dir);
    codec_field(codec, layer->volume);
    codec_tree(codec, &layer->tree);
    codec_bool(codec, &layer->thin);
    codec_require(codec, layer->volume < VOLUME_MAX && !layer->below == !layer->blob_dir);
}

static void hold_layer(struct store *store, void *layer)
{
    (void)store;
    layer_hold(layer);
}

static void drop_layer(struct store *store, const struct object_type *type, void *layer)
{
    (void)store, (void)type;
    layer_release(&(struct layer *){layer});
}

static uint64_t *place_of_layer(struct store *store, void *object)
{
    struct layer *layer = object;
    layer->store = store;
    return &layer->place;
}

static const struct object_type layer_type = {RECORD_LAYER, visit_layer, hold_layer, drop_layer,
                                              place_of_layer};

void codec_file_state(struct codec *codec, struct file_state *state)
{
    for (size_t i = 0; i < VOLUME_MAX; i++) {
        codec_tree(codec, &state->trees[i]);
        if (!codec->medium->carry)
            codec_object(codec, &layer_type, &state->layers[i]);
    }
}
