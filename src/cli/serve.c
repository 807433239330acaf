/* serve: runs the server until a signal ends it. Its sandboxes stay, each until its time is up. */
#include <signal.h>
#include <sys/resource.h>

#include "base/fields.h"
#include "base/io.h"
#include "base/progress.h"
#include "cli/policy.h"
#include "cli/terminal.h"
#include "serve/http.h"
#include "serve/lifecycle.h"

#define KEY_VARIABLE "DELTABOX_API_KEY"
/* The SDKs have checked a key for this form. */
#define KEY_PREFIX "e2b_"

enum { KEY_DIGITS = 40, FILES = 65536, LOOK_NS = 100000000 };

static int read_number(const struct invocation *call, const char *option, double *number)
{
    const char *text = option_value(call, option);
    char *end = "";
    *number = text ? strtod(text, &end) : *number;
    return *end || !(*number >= 1 && *number <= 1e9)
               ? fail(-EINVAL, "--%s is a number from 1", option)
               : 0;
}

static int open_server(const struct invocation *call, const char *key, struct server *server)
{
    json_auto_t *policy = NULL;
    double sandboxes = 1024, rate = 20000;
    TRY(policy_from_options(call, &policy));
    json_object_del(policy, "template");
    auto_free char *text = must(json_dumps(policy, 0));
    TRY(read_number(call, "max-sandboxes", &sandboxes));
    TRY(read_number(call, "max-rate", &rate));
    struct server_settings settings = {key,
                                       text,
                                       option_value(call, "config"),
                                       option_values(call, "template"),
                                       0,
                                       (size_t)sandboxes,
                                       rate};
    if (option_value(call, "store-limit"))
        TRY(parse_size(option_value(call, "store-limit"), &settings.store_limit));
    return server_open(server, &settings);
}

static int announce(const struct invocation *call, const char *url, const char *made_key)
{
    if (call->json)
        print_json(json_pack("{ss ss*}", "url", url, "key", made_key));
    else
        printf("export E2B_API_URL=%s E2B_SANDBOX_URL=%s%s%s\n", url, url,
               made_key ? " E2B_API_KEY=" : "", made_key ?: "");
    return fflush(stdout) == 0 ? 0 : fail_errno("cannot print the address");
}

/* Commands get the umask and the limits of whoever starts them. */
static void prepare_process(sigset_t *endings)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max < FILES ? files.rlim_max : FILES,
                                                  files.rlim_max});
    umask(022);
    sigemptyset(endings);
    sigaddset(endings, SIGINT);
    sigaddset(endings, SIGTERM);
    sigaddset(endings, SIGHUP);
    sigprocmask(SIG_BLOCK, endings, NULL);
    signal(SIGPIPE, SIG_IGN);
    progress_hook = NULL;
    deltabox_on_notice(lifecycle_note);
}

int run_serve(const struct invocation *call)
{
    /* Threads that pass on a command's output may outlast this function. */
    static struct server server;
    static char made_key[sizeof KEY_PREFIX + KEY_DIGITS] = KEY_PREFIX;
    const char *key = getenv(KEY_VARIABLE);
    if (key && (!*key || key[strcspn(key, " \t\r\n")]))
        return fail(-EINVAL, "$" KEY_VARIABLE " is empty, or has a space or a line's end in it");
    random_hex(made_key + strlen(KEY_PREFIX), KEY_DIGITS);
    TRY(open_server(call, key ?: made_key, &server));
    sigset_t endings;
    prepare_process(&endings);
    scoped(http_stop) struct http http = {0};
    TRY(http_start(&http, &server,
                   &(struct http_settings){option_value(call, "listen") ?: "127.0.0.1:49982",
                                           option_value(call, "tls-cert"),
                                           option_value(call, "tls-key")}));
    TRY(announce(call, http.url, key ? NULL : made_key));
    while (sigtimedwait(&endings, NULL, &(struct timespec){.tv_nsec = LOOK_NS}) < 0)
        guests_expire(&server);
    return 0;
}
