#include "net/passes.h"

#include <pthread.h>

#include "base/io.h"
#include "net/dial.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, pass) passes;

static int identify(int reports, ino_t *owner)
{
    struct stat status;
    if (fstat(reports, &status) < 0)
        return fail_errno("examine a socket");
    *owner = status.st_ino;
    return 0;
}

int pass_open(struct pass *pass, int inside, int reports, int rules)
{
    *pass = (struct pass){.inside = inside, .outside = -1};
    TRY(rules_read(rules, &pass->rules));
    TRY(identify(reports, &pass->owner));
    pthread_mutex_lock(&lock);
    LIST_INSERT_HEAD(&passes, pass, others);
    pthread_mutex_unlock(&lock);
    return 0;
}

void pass_close(struct pass *pass)
{
    if (pass->owner) {
        pthread_mutex_lock(&lock);
        LIST_REMOVE(pass, others);
        pthread_mutex_unlock(&lock);
        close_fd(&pass->outside);
    }
    rules_free(&pass->rules);
}

static bool is_allowed(const struct pass *pass)
{
    return rules_allow(&pass->rules, &pass->target) &&
           (!pass->is_direct || rules_allow_address(&pass->rules, &pass->peer, pass->target.port));
}

/* The rules may have changed while it was dialled. */
static int admit(struct pass *pass, const struct endpoint *target, int outside)
{
    struct sockaddr_storage peer = {0};
    if (getpeername(outside, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) < 0)
        return fail(-ECONNREFUSED, "cannot reach %s", ENDPOINT_TEXT(target));
    pthread_mutex_lock(&lock);
    pass->target = *target;
    pass->is_direct = !dial_upstream_for(target);
    pass->peer = address_of((struct sockaddr *)&peer);
    pass->outside = is_allowed(pass) ? outside : -1;
    pthread_mutex_unlock(&lock);
    return pass->outside < 0 ? fail(-EACCES, "%s is not allowed", ENDPOINT_TEXT(target)) : 0;
}

int pass_dial(struct pass *pass, const struct endpoint *target, bool tunnel,
              struct endpoint *lacking)
{
    scoped(rules_free) struct rules rules = {0};
    pthread_mutex_lock(&lock);
    rules_assign(&rules, &pass->rules);
    pthread_mutex_unlock(&lock);
    auto_fd int outside = dial_allowed(&rules, target, tunnel, lacking);
    TRY(outside);
    TRY(admit(pass, target, outside));
    return take_fd(&outside);
}

/* Unlike a shutdown, this drops what is queued, and the peer cannot take it for the end. */
static void reset(int fd)
{
    if (connect(fd, &(struct sockaddr){.sa_family = AF_UNSPEC}, sizeof(struct sockaddr)) < 0)
        shutdown(fd, SHUT_RDWR);
}

int passes_revise(int reports, int rules)
{
    scoped(rules_free) struct rules revised = {0};
    struct pass *pass;
    ino_t owner = 0;
    TRY(rules_read(rules, &revised));
    TRY(identify(reports, &owner));
    pthread_mutex_lock(&lock);
    for (pass = LIST_FIRST(&passes); pass; pass = LIST_NEXT(pass, others)) {
        if (pass->owner != owner)
            continue;
        rules_assign(&pass->rules, &revised);
        if (pass->outside >= 0 && !is_allowed(pass)) {
            reset(pass->inside);
            reset(pass->outside);
        }
    }
    pthread_mutex_unlock(&lock);
    return 0;
}
