#include "net/claude_login.h"

#include <pthread.h>
#include <stdio.h>
#include <time.h>

#include "base/fields.h"
#include "base/io.h"
#include "base/secret.h"
#include "net/channel.h"
#include "net/dial.h"
#include "net/http.h"

#define TOKEN_HOST "platform.claude.com"
#define TOKEN_PATH "/v1/oauth/token"
#define CLIENT_ID "9d1c250a-e61b-44d9-88ed-5944d1962f5e"
#define LOGIN_KEY "claudeAiOauth"
enum {
    EARLY_SECONDS = 300,
    STALE_SECONDS = 60,
    TOUCH_SECONDS = 2,
    RETRY_US = 50000,
    REPLY_MAX = 1 << 20
};

struct locks {
    string_list held;
};

static void unlock(struct locks *locks)
{
    for (size_t i = locks->held.count; i-- > 0;)
        rmdir(locks->held.at[i]);
    string_list_free(&locks->held);
}

static void touch(const struct locks *locks)
{
    vec_each(path, &locks->held)
        utimensat(AT_FDCWD, *path, NULL, 0);
}

static int lock(struct locks *locks, const char *dir, const char *suffix)
{
    auto_free char *path = format_string("%s%s", dir, suffix);
    struct stat status;
    for (time_t end = time(NULL) + 2 * STALE_SECONDS; mkdir(path, 0700) < 0; usleep(RETRY_US)) {
        if (errno != EEXIST || time(NULL) > end)
            return fail_errno("lock %s", path);
        if (stat(path, &status) == 0 && time(NULL) > status.st_mtime + STALE_SECONDS)
            rmdir(path);
        touch(locks);
    }
    vec_push(&locks->held, copy_string(path));
    return 0;
}

static int read_login(const char *path, json_t **file)
{
    json_decref(*file);
    *file = json_load_file(path, 0, NULL);
    const char *token = field_text(json_object_get(*file, LOGIN_KEY), "accessToken");
    return *token && !strpbrk(token, "\r\n") ? 0 : fail(-EKEYEXPIRED, "%s has no login", path);
}

static bool expires_within(const json_t *file, int seconds)
{
    double expiry = field_number(json_object_get(file, LOGIN_KEY), "expiresAt");
    return expiry && expiry / 1000 < (double)(time(NULL) + seconds);
}

static char *renewal_request(const json_t *login)
{
    auto_strings string_list scopes = {0};
    auto_vec buffer scope = {0};
    field_list(login, "scopes", &scopes);
    vec_each(each, &scopes) {
        buffer_add(&scope, " ", scope.count != 0);
        buffer_add(&scope, *each, strlen(*each));
    }
    const char *client = field_text(login, "clientId");
    json_auto_t *body = json_pack("{ss ss ss ss*}", "grant_type", "refresh_token", "refresh_token",
                                  field_text(login, "refreshToken"), "client_id",
                                  *client ? client : CLIENT_ID, "scope", scope.at);
    auto_free char *text = must(json_dumps(body, JSON_COMPACT));
    return format_string("POST " TOKEN_PATH " HTTP/1.1\r\nHost: " TOKEN_HOST
                         "\r\nUser-Agent: deltabox/" DELTABOX_VERSION
                         "\r\nContent-Type: application/json\r\nContent-Length: %zu\r\n"
                         "Connection: close\r\n\r\n%s",
                         strlen(text), text);
}

static int collect(void *body, const char *data, size_t size)
{
    buffer_add(body, data, size);
    return ((buffer *)body)->count > REPLY_MAX ? fail(-EPROTO, "the reply is too long") : 0;
}

/* Returns the status. */
static int receive_reply(struct channel *channel, const struct locks *locks, buffer *body)
{
    scoped(http_reader_free) struct http_reader reader = {
        .handler = &(struct http_handler){.body = collect},
        .context = body,
        .reads_responses = true};
    char data[4096];
    time_t end = time(NULL) + STALE_SECONDS; /* a reply that is missed costs the login */
    setsockopt(channel->fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = TOUCH_SECONDS},
               sizeof(struct timeval));
    while (reader.state != HTTP_IDLE || reader.head.status < 200) {
        touch(locks);
        ssize_t got = channel_read(channel, data, sizeof data);
        if (got == -EAGAIN && time(NULL) < end)
            continue;
        if (got < 0 || (!got && reader.state == HTTP_IDLE))
            return fail(-ETIMEDOUT, TOKEN_HOST " does not answer");
        TRY(got ? http_read(&reader, data, (size_t)got) : http_read_end(&reader));
    }
    return reader.head.status;
}

static int ask_for_tokens(const json_t *login, const struct locks *locks, json_t **reply)
{
    auto_free char *request = renewal_request(login);
    auto_vec buffer body = {0};
    auto_fd int fd = dial_own(&(struct endpoint){TOKEN_HOST, 443});
    TRY(fd);
    scoped(channel_free) struct channel channel = {.fd = fd};
    touch(locks);
    TRY(channel_connect(&channel, TOKEN_HOST));
    for (ssize_t put, sent = 0; request[sent]; sent += put)
        if ((put = channel_write(&channel, request + sent, strlen(request + sent))) < 0)
            return fail(-ECONNRESET, TOKEN_HOST " does not answer");
    int status = receive_reply(&channel, locks, &body);
    TRY(status);
    *reply = json_loads(body.count ? body.at : "", 0, NULL);
    if (status != 200 || !*field_text(*reply, "access_token"))
        return fail(status == 400 || status == 401 ? -EKEYEXPIRED : -EPROTO,
                    TOKEN_HOST " answers with status %d", status);
    return 0;
}

static void adopt_tokens(json_t *login, const json_t *reply)
{
    double lifetime = field_number(reply, "expires_in");
    lifetime = lifetime > 0 && lifetime < 1e9 ? lifetime : 3600;
    json_object_set(login, "accessToken", json_object_get(reply, "access_token"));
    if (*field_text(reply, "refresh_token"))
        json_object_set(login, "refreshToken", json_object_get(reply, "refresh_token"));
    json_object_set_new(login, "expiresAt", json_integer((time(NULL) + (time_t)lifetime) * 1000));
}

/* The rest of the file, such as the logins to MCP servers, may have changed meanwhile. */
static int save(const char *path, json_t *login, int draft, const char *draft_path)
{
    json_auto_t *file = json_load_file(path, 0, NULL);
    if (!json_object_get(file, LOGIN_KEY))
        return fail(-EKEYEXPIRED, "%s has no login", path);
    json_object_set(file, LOGIN_KEY, login);
    auto_free char *text = must(json_dumps(file, JSON_COMPACT));
    TRY(write_all(draft, text, strlen(text)));
    return ftruncate(draft, (off_t)strlen(text)) < 0 || fsync(draft) < 0 ||
                   rename(draft_path, path) < 0
               ? fail_errno("write %s", path)
               : 0;
}

/* The room for the new tokens is taken before the old one is spent. */
static int replace_tokens(const char *dir, const char *path, json_t *login, struct locks *locks)
{
    json_auto_t *reply = NULL;
    auto_free char *draft_path = format_string("%s.deltabox", path);
    auto_fd int draft = open_at(AT_FDCWD, draft_path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW);
    TRY(draft);
    int result = (errno = posix_fallocate(draft, 0, 64 << 10))
                     ? fail_errno("write %s", draft_path)
                     : ask_for_tokens(login, locks, &reply);
    if (result == 0) {
        adopt_tokens(login, reply);
        lock(locks, dir, "/.storage-write.lock");
        result = save(path, login, draft, draft_path);
    }
    unlink(draft_path);
    return result;
}

static int renew(const char *dir, const char *path, json_t **file)
{
    scoped(unlock) struct locks locks = {0};
    TRY(lock(&locks, dir, "/.oauth_refresh.lock"));
    TRY(lock(&locks, dir, ".lock"));
    TRY(read_login(path, file));
    json_t *login = json_object_get(*file, LOGIN_KEY);
    if (!expires_within(*file, EARLY_SECONDS))
        return 0;
    if (!*field_text(login, "refreshToken"))
        return fail(-EKEYEXPIRED, "it has no refresh token");
    return replace_tokens(dir, path, login, &locks);
}

/* The proxy must not end between spending a token and saving the next. */
static pthread_rwlock_t renewing = PTHREAD_RWLOCK_INITIALIZER;

void claude_login_stop_renewing(void)
{
    pthread_rwlock_wrlock(&renewing);
}

static int find_token(const char *dir, bool renews, char **token)
{
    auto_free char *name = format_string("%s/" CLAUDE_LOGIN_FILE, dir);
    auto_free char *real = realpath(name, NULL);
    const char *path = real ? real : name;
    json_auto_t *file = NULL;
    TRY(read_login(path, &file));
    if (renews && expires_within(file, EARLY_SECONDS)) {
        pthread_rwlock_rdlock(&renewing);
        int result = renew(dir, path, &file);
        pthread_rwlock_unlock(&renewing);
        /* One that is still good serves until a later try succeeds. */
        if (result < 0 && (expires_within(file, 0) || read_login(path, &file) < 0))
            return result;
    }
    *token = copy_string(field_text(json_object_get(file, LOGIN_KEY), "accessToken"));
    return 0;
}

int claude_login_token(const char *dir, bool renews, char **token)
{
    int result = find_token(dir, renews, token);
    return result < 0 ? fail_context(result == -EKEYEXPIRED ? result : -EIO,
                                     "cannot renew the login of Claude Code%s",
                                     result == -EKEYEXPIRED ? " (log in outside the sandbox)" : "")
                      : 0;
}
