/* Times calls through the C API. A line of input is a verb of interfaces.py and its words, with
 * tabs between them. A line of output is the nanoseconds that it took, and the ids or names it
 * made. */
#include <deltabox.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { WORDS_MAX = 16, FORKS_MAX = 64, UNKNOWN = -1000 };

static char made[FORKS_MAX * 80];

static long long now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static int is(const char *const *words, const char *verb)
{
    return strcmp(words[0], verb) == 0;
}

static int succeed(deltabox *sandbox, const char *const *argv)
{
    struct deltabox_result result = {0};
    int outcome = deltabox_exec(sandbox, &(struct deltabox_command){.argv = argv}, NULL, &result);
    outcome = result.exit_code ? -1 : outcome;
    deltabox_result_free(&result);
    return outcome;
}

static int on_checkpoints(deltabox *sandbox, const char *const *words)
{
    struct deltabox_checkpoint_options options = {.durable = is(words, "durable")};
    unsigned flags = is(words, "discard")   ? DELTABOX_DISCARD
                     : is(words, "rebuild") ? DELTABOX_DISCARD | DELTABOX_REBUILD
                                            : 0;
    if (is(words, "checkpoint") || options.durable)
        return deltabox_checkpoint(sandbox, &options, made);
    if (is(words, "rollback") || flags)
        return deltabox_rollback(sandbox, words[1], flags, NULL);
    if (is(words, "tag"))
        return deltabox_tag(sandbox, words[1], NULL);
    return is(words, "gc") ? deltabox_gc(sandbox, NULL) : UNKNOWN;
}

static int on_files(deltabox *sandbox, const char *const *words)
{
    if (is(words, "write"))
        return deltabox_write_file(sandbox, words[1], words[2], words[2] ? strlen(words[2]) : 0);
    if (is(words, "cp-in"))
        return deltabox_copy_in(sandbox, words[1], words[2]);
    if (is(words, "cp-out"))
        return deltabox_copy_out(sandbox, words[1], words[2]);
    struct deltabox_output text = {0};
    int result = is(words, "read")     ? deltabox_read_file(sandbox, words[1], &text)
                 : is(words, "log")    ? deltabox_log(sandbox, &text.data)
                 : is(words, "ps")     ? deltabox_ps(sandbox, &text.data)
                 : is(words, "diff")   ? deltabox_diff(sandbox, NULL, NULL, &text)
                 : is(words, "commit") ? deltabox_commit(sandbox, NULL, false, &text.data)
                 : is(words, "ls")     ? deltabox_list(&text.data)
                                       : UNKNOWN;
    free(text.data);
    return result;
}

static int on_archives(deltabox *sandbox, const char *const *words, deltabox **imported)
{
    if (!words[1] || (!is(words, "export") && !is(words, "import")))
        return UNKNOWN;
    int fd = open(words[1], is(words, "export") ? O_WRONLY | O_CREAT | O_TRUNC : O_RDONLY, 0600);
    int result = is(words, "export") ? deltabox_export(sandbox, NULL, NULL, fd, made)
                                     : deltabox_import(NULL, fd, imported);
    close(fd);
    return result;
}

static int on_others(deltabox *sandbox, const char *const *words, deltabox **others)
{
    if (is(words, "create"))
        return deltabox_create(&(struct deltabox_options){.workspace = words[1]}, others);
    if (is(words, "fork") && words[2])
        return deltabox_fork(sandbox, words[1], strtoul(words[2], NULL, 10), others);
    if (is(words, "exec-in"))
        return deltabox_connect(words[1], others) < 0 ? -1 : succeed(*others, words + 2);
    return is(words, "rm") ? deltabox_remove(words[1]) : on_archives(sandbox, words, others);
}

static int call(deltabox *sandbox, const char *const *words)
{
    deltabox *others[FORKS_MAX + 1] = {0};
    int result = is(words, "exec") ? succeed(sandbox, words + 1) : on_checkpoints(sandbox, words);
    if (result == UNKNOWN)
        result = on_files(sandbox, words);
    if (result == UNKNOWN)
        result = on_others(sandbox, words, others);
    for (deltabox **other = others; *other; other++) {
        snprintf(made + strlen(made), sizeof made - strlen(made), "%s ", deltabox_name(*other));
        deltabox_close(*other);
    }
    return result;
}

static int serve(deltabox *sandbox)
{
    for (char line[4096]; fgets(line, sizeof line, stdin);) {
        const char *words[WORDS_MAX + 1] = {""};
        size_t count = 0;
        for (char *word = strtok(line, "\t\n"); word && count < WORDS_MAX;
             word = strtok(NULL, "\t\n"))
            words[count++] = word;
        *made = 0;
        long long start = now();
        if (call(sandbox, words) < 0)
            return -1;
        printf("%lld %s\n", now() - start, made);
        fflush(stdout);
    }
    return 0;
}

int main(int argc, char **argv)
{
    deltabox *sandbox = NULL;
    int failed = argc != 2 || deltabox_connect(argv[1], &sandbox) < 0 || serve(sandbox) < 0;
    if (failed)
        fprintf(stderr, "%s\n", argc != 2 ? "usage: bench-c NAME" : deltabox_error());
    deltabox_close(sandbox);
    return failed;
}
