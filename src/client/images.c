/* Making images, and writing them out. */
#include <sys/socket.h>

#include "base/home.h"
#include "base/io.h"
#include "base/wait.h"
#include "client/handle.h"
#include "client/launch.h"
#include "client/paths.h"

int deltabox_image_commit(deltabox *sandbox, const char *checkpoint, const char *image)
{
    json_t *body = with_text(json_pack("{ss}", "verb", "commit_image"), "image", image);
    return handle_call(sandbox, with_text(body, "checkpoint", checkpoint), NULL);
}

int deltabox_image_export(const char *image, int fd)
{
    json_t *body = with_text(json_pack("{ss}", "verb", "image_export"), "name", image);
    auto_message struct message request = {.body = body, .fds = {dup(fd)}, .fd_count = 1};
    auto_message struct message reply = {0};
    auto_free char *store = NULL;
    TRY(home_find(&store));
    return daemon_call(store, &request, &reply);
}

static int write_order(const char *directory, const char *image,
                       const struct deltabox_build_options *options, char **text)
{
    struct stat status;
    auto_free char *context = realpath(directory, NULL);
    if (!context || stat(context, &status) < 0)
        return fail_errno("%s", directory);
    if (!S_ISDIR(status.st_mode))
        return fail(-ENOTDIR, "%s is not a directory", directory);
    auto_free char *dockerfile = options->dockerfile ? absolute_path(options->dockerfile)
                                                     : format_string("%s/Dockerfile", context);
    json_t *arguments = json_array();
    bool is_text = true;
    for (const char *const *each = options->arguments; each && *each; each++)
        is_text &= json_array_append_new(arguments, json_string(*each)) == 0;
    json_auto_t *order =
        with_text(json_pack("{so ss ss ss sb}", "arguments", arguments, "image", image, "context",
                            context, "dockerfile", dockerfile, "verbose", options->verbose),
                  "target", options->target);
    if (!order || !is_text)
        return fail(-EINVAL, "its paths and arguments must be UTF-8 text");
    *text = must(json_dumps(order, JSON_COMPACT));
    return 0;
}

static int build(const char *directory, const char *image,
                 const struct deltabox_build_options *options)
{
    auto_free char *order = NULL;
    auto_free char *store = NULL;
    auto_message struct message reply = {0};
    int ends[2];
    TRY(write_order(directory, image, options, &order));
    TRY(home_find(&store));
    TRY(socket_pair(SOCK_STREAM, ends));
    auto_fd int ours = ends[0];
    int result = program_run((const char *[]){"deltabox", BUILD_VERB, store, order, NULL}, environ,
                             (int[]){ends[1], -1, -1});
    close(ends[1]);
    TRY(result);
    while ((result = wait_poll(&(struct pollfd){ours, POLLIN, 0}, 1, -1)) < 0 && errno == EINTR)
        ;
    if (result < 0) /* the task was cancelled, and the reply comes once all is cleaned up */
        shutdown(ours, SHUT_WR);
    return message_await(ours, &reply);
}

int deltabox_image_build(const char *directory, const char *image,
                         const struct deltabox_build_options *options)
{
    int result = build(directory, image, options ? options : &(struct deltabox_build_options){0});
    return result < 0 ? fail_context(result, "cannot build %.200s", image) : 0;
}
