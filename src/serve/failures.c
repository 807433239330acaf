#include "serve/failures.h"

#include <deltabox.h>

static const struct failure {
    int status;
    const char *code;
    int causes[8];
} failures[] = {
    {400, "invalid_argument", {EINVAL, EBADMSG, ENOTDIR, EISDIR, ELOOP, ENAMETOOLONG, ENOEXEC}},
    {400, "failed_precondition", {ENOTTY, EPIPE, ENOTEMPTY}},
    {401, "unauthenticated", {EKEYREJECTED}},
    {403, "permission_denied", {EPERM, EACCES, EROFS}},
    {404, "not_found", {ENOENT, ESRCH, ELIBACC}},
    {409, "already_exists", {EEXIST}},
    {409, "aborted", {ECANCELED, EBUSY, ESTALE, EOWNERDEAD}},
    {413, "out_of_range", {EMSGSIZE, E2BIG}},
    {429, "resource_exhausted", {EUSERS}},
    {501, "unimplemented", {ENOTSUP}},
    {502, "unavailable", {EHOSTDOWN}},
    {504, "deadline_exceeded", {ETIMEDOUT}},
    {507, "failed_precondition", {ENOSPC, EDQUOT, EFBIG}},
    {500, "internal", {0}},
};

static const struct failure *find(int result)
{
    const struct failure *failure = failures;
    for (; *failure->causes; failure++)
        for (const int *cause = failure->causes; *cause; cause++)
            if (*cause == -result)
                return failure;
    return failure;
}

json_t *failure_json(int result)
{
    return json_pack("{ss ss}", "code", find(result)->code, "message", deltabox_error());
}

int failure_status(int result)
{
    return find(result)->status;
}
