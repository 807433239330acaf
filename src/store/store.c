#include "store/store.h"

#include "base/io.h"
#include "base/secret.h"
#include "store/manifest.h"

struct store *store_new(int sandbox_dir)
{
    struct store *store = allocate(1, sizeof *store);
    store->sandbox_dir = sandbox_dir;
    store->volumes_dir = -1;
    arena_init(&store->arena);
    dump_init(store);
    durable_init(&store->durable);
    return store;
}

int store_open(struct store *store, int volumes_dir)
{
    store->volumes_dir = volumes_dir;
    return packs_open(store);
}

static bool is_inherited(const char *name)
{
    return pack_number(name) || strstr(name, HOLD_SUFFIX) || strcmp(name, MANIFEST_WRITTEN) == 0 ||
           strcmp(name, SANDBOX_SECRETS) == 0;
}

int store_become_fork(struct store *store, int parent_dir, int sandbox_dir)
{
    auto_strings string_list names = {0};
    auto_fd int own = open_dir(parent_dir, "."); /* forks would share the position of the other */
    TRY(own);
    TRY(list_dir(own, &names));
    vec_each(name, &names)
        if (is_inherited(*name) && linkat(parent_dir, *name, sandbox_dir, *name, 0) < 0)
            return fail_errno("share %s", *name);
    store->sandbox_dir = sandbox_dir;
    packs_become_fork(&store->packs);
    durable_become_fork(&store->durable);
    return 0;
}

pid_t store_fork_reader(struct store *store, const int *keep, size_t count)
{
    scoped(packs_free) struct packs pinned = {0};
    auto_vec fd_list kept = {0};
    TRY(packs_pin(&store->packs, &pinned, &kept));
    pid_t pid = fork();
    if (pid != 0)
        return pid < 0 ? fail_errno("fork") : pid;
    packs_free(&store->packs);
    store->packs = pinned;
    pinned = (struct packs){0};
    for (size_t i = 0; i < count; i++)
        vec_push(&kept, keep[i]);
    blob_dirs_list_fds(store, &kept);
    close_others(kept.at, kept.count);
    return 0;
}

void store_free(struct store **link)
{
    struct store *store = *link;
    *link = NULL;
    if (!store)
        return;
    durable_free(&store->durable);
    dump_free(store);
    arena_free(&store->arena);
    packs_free(&store->packs);
    index_free(&store->places.objects);
    index_free(&store->blob_dirs.trusted);
    free(store);
}
