/* The request that shows and changes a policy. */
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

/* If the reply has "lacks_proxy", the client asks again and brings one. */
int serve_policy(struct request *request)
{
    struct confinement *confinement = &request->sandbox->confinement;
    const json_t *change = json_object_get(request->in.body, "change");
    if (request->in.fd_count && confinement->gateway.proxy < 0)
        confinement->gateway.proxy = take_fd(&request->in.fds[0]);
    json_t *lacking = revision_lacks_proxy(confinement, change);
    if (lacking)
        return request->out.body = json_pack("{so}", "lacks_proxy", lacking), 0;
    if (json_object_size(change))
        TRY(revise(request->sandbox, change));
    request->out.body = json_pack("{so}", "policy", revision_show(confinement));
    return 0;
}
