/* One client's right to talk to a REPL; see base/repl.h. Clients hear of it through sockets that
 * they poll. The news is the closing of our end, so that a fork's keeper can drop its copies. */
#pragma once

#include "engine/jobs/foreground.h"

struct repl_lock {
    int holder; /* its connection */
    /* A byte asks the holder to interrupt. It is closed when the REPL exits or is rolled back. The
     * lock lasts even then, since the holder may still be reading from the pipes. */
    int notices;
    int release[2]; /* those who wait get the second; -1 until there is one */
    bool is_unnamed, is_rolled_back;
    int64_t began_at;      /* the holder's command; monotonic, or 0 */
    int64_t cpu_us_before; /* what the REPL had used by then */
    struct foreground foreground;
};

struct repl_lock *repl_lock_new(int holder);
/* Both return a descriptor for a client. */
int repl_lock_open_notices(struct repl_lock *lock);
int repl_lock_open_release(struct repl_lock *lock);
/* These take NULL too. */
void repl_lock_revoke(struct repl_lock *lock, bool by_rollback);
void repl_lock_free(struct repl_lock **lock);
