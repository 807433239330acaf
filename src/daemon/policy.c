/* The requests that show and change a policy and a lease. */
#include "base/io.h"
#include "daemon/requests.h"
#include "engine/policy/revision.h"

/* A denial must outlast a crash, so the reply waits for the disk. */
static int revise(struct sandbox *sandbox, const json_t *change)
{
    int result = revision_apply(&sandbox->confinement, change);
    saver_note(&sandbox->saver, SAVE_AT_ONCE);
    TRY(result);
    if (json_object_get(change, "allow"))
        refusals_make_moot(&sandbox->confinement.refusals, json_object_get(change, "allow"));
    result = saver_sync(sandbox);
    return result < 0 ? fail_context(result, "the change is made, but not stored yet") : 0;
}

/* Old terms that came back after a power cut could end the sandbox too soon, so this waits too. */
static int replace_lease(const struct request *request, json_t *terms)
{
    return lease_replace(&request->keeper->lease, terms, request->sandbox->store, true);
}

static json_t *show(const struct keeper *keeper)
{
    const json_t *terms = keeper->lease.terms;
    json_t *shown = revision_show(&keeper->sandbox.confinement);
    json_object_set(shown, "ttl", json_object_get(terms, "ttl"));
    json_object_set(shown, "labels", json_object_get(terms, "labels"));
    if (json_object_get(terms, "owner"))
        json_object_set_new(shown, "owned", json_true());
    return shown;
}

/* If the reply has "lacks_proxy", the client asks again and brings one. */
int serve_policy(struct request *request)
{
    struct confinement *confinement = &request->sandbox->confinement;
    const json_t *change = json_object_get(request->in.body, "change");
    const json_t *lease = json_object_get(request->in.body, "lease");
    json_auto_t *terms = NULL;
    TRY(lease_revise(request->keeper->lease.terms, lease, request->client->socket, &terms));
    if (request->in.fd_count && confinement->gateway.proxy < 0)
        confinement->gateway.proxy = take_fd(&request->in.fds[0]);
    json_t *lacking = revision_lacks_proxy(confinement, change);
    if (lacking)
        return request->out.body = json_pack("{so}", "lacks_proxy", lacking), 0;
    if (json_object_size(change))
        TRY(revise(request->sandbox, change));
    if (json_object_size(lease))
        TRY(replace_lease(request, terms));
    request->out.body = json_pack("{so}", "policy", show(request->keeper));
    return 0;
}

int serve_renew(struct request *request)
{
    double seconds;
    TRY(message_unpack(&request->in, "{sF}", "ttl", &seconds));
    json_auto_t *terms = lease_renewed(request->keeper->lease.terms, seconds);
    return replace_lease(request, terms);
}

/* It need not wait for the disk: a power cut that loses it leaves the sandbox as it was. */
int serve_own(struct request *request)
{
    struct lease *lease = &request->keeper->lease;
    json_auto_t *asked = json_pack("{sb}", "owned", true);
    json_auto_t *terms = NULL;
    TRY(lease_revise(lease->terms, asked, request->client->socket, &terms));
    return lease_replace(lease, terms, request->sandbox->store, false);
}
