/* Runs git's plumbing. It never runs a hook or reaches a remote. On a repository that is not the
 * host's, it also gets none of the user's variables or configuration. Input and output are files
 * in memory, so that no pipe can fill while we wait. */
#pragma once

#include "base/scope.h"

struct git {
    const char *dir;       /* a git directory, or NULL for none */
    const char *work_tree; /* for the few commands that read one */
    const char *index;     /* NULL for the directory's own */
    bool is_hosts;         /* else it sees none of the user's configuration or variables */
    const char *start;     /* where it runs, without a work tree; NULL for "/" */
};

#define GIT_ARGS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* `files` become its descriptors 0, 1, 3 and so on. Returns its exit code, and leaves what it
 * complained of as the current error. */
int git_with_files(const struct git *git, const char *const *arguments, const int *files,
                   size_t count);
/* The same with its streams in memory. Either may be NULL. */
int git_ask(const struct git *git, const char *const *arguments, const buffer *input,
            buffer *output);
/* Like that, but any exit code except 0 is a failure. */
int git_run(const struct git *git, const char *const *arguments, const buffer *input,
            buffer *output);
/* Fails likewise for what git_with_files returned. */
int git_checked(int code);
/* Runs another program in the same way, with `input` as its stdin. */
int program_read(const char *const *argv, int input, buffer *output);

/* Cuts the next piece off a text that ends with a NUL which is not counted. NULL at its end. */
char *next_piece(const buffer *text, size_t *at, char separator);
__attribute__((format(printf, 2, 3))) void buffer_print(buffer *to, const char *format, ...);
