#include "client/repl/protocol.h"

#include "base/io.h"

enum { FRAME_START = '\036', FRAME_END = '\037', PIECE_MAX = PIPE_BUF - 256 };

static const char shell_source[] =
#include "shell.sh.h"
    ;
static const char kernel_source[] =
#include "kernel.py.h"
    ;

static const struct dialect dialects[] = {
    [DELTABOX_SHELL] =
        {.kind = "shell",
         .launcher = "found=$(command -v \"${1:-bash}\") || found=${1:-/bin/sh}\n"
                     "[ -x \"$found\" ] || { echo \"there is no $found\" >&2; exit 127; }\n"
                     /* On its standard input, BusyBox takes any signal for the end of the file. */
                     "set -- -i /dev/stdin\n"
                     "case ${found##*/} in bash*) set -- --norc --noediting -i; esac\n"
                     "exec \"$found\" \"$@\" 8>&1 9>&2 >/dev/null 2>&1",
         .source = shell_source,
         .boot = "eval \"$DELTABOX_PROGRAM\"\n",
         .piece = {"\\__deltabox_add '", "'\n"},
         .mark = {"\\__deltabox_mark ", "\n"},
         .run = {"__deltabox_nonce=", "; \\eval \"$__deltabox_run\"\n"},
         .quote = "'\\''",
         .kills_the_rest = true},
    [DELTABOX_KERNEL] =
        {.kind = "kernel",
         .launcher = "found=$(command -v \"${1:-python3}\" || command -v \"${1:-python}\") ||\n"
                     "{ echo \"there is no ${1:-python3}\" >&2; exit 127; }\n"
                     "exec \"$found\" -c 'import os, sys; sys.path = [each for each in sys.path "
                     "if each]; exec(compile(os.environ.pop(\"DELTABOX_PROGRAM\"), "
                     "\"<deltabox>\", \"exec\"), {\"__name__\": \"deltabox_kernel\"})' ",
         .source = kernel_source,
         .boot = "",
         .piece = {"+", "\n"},
         .mark = {"?", "\n"},
         .run = {"!", "\n"},
         .quote = "'"},
};

const struct dialect *dialect_of(enum deltabox_repl_kind kind)
{
    if ((size_t)kind < COUNT(dialects))
        return &dialects[kind];
    error_set(0, "a kind is DELTABOX_SHELL or DELTABOX_KERNEL");
    return NULL;
}

static void add_text(buffer *to, const char *text)
{
    buffer_add(to, text, strlen(text));
}

void dialect_add(buffer *to, const char *const around[2], const char *text)
{
    add_text(to, around[0]);
    add_text(to, text);
    add_text(to, around[1]);
}

size_t dialect_add_piece(const struct dialect *dialect, buffer *to, const char *text)
{
    size_t end = to->count + PIECE_MAX, used = 0;
    add_text(to, dialect->piece[0]);
    /* It ends between the characters of UTF-8, if the text is that. */
    for (; text[used] && to->count < end + ((text[used] & 0xc0) == 0x80 ? 3 : 0); used++) {
        if (text[used] == '\'')
            add_text(to, dialect->quote);
        else
            buffer_add(to, text + used, 1);
    }
    add_text(to, dialect->piece[1]);
    return used;
}

ssize_t frames_read(struct frame_reader *reader, int fd, size_t most)
{
    reader->held.count -= reader->used;
    if (reader->used)
        memmove(reader->held.at, reader->held.at + reader->used, reader->held.count);
    reader->used = 0;
    vec_reserve(&reader->held, most);
    ssize_t got = read(fd, reader->held.at + reader->held.count, most);
    reader->held.count += got > 0 ? (size_t)got : 0;
    return got;
}

/* The first place where a frame starts, or may prove to. */
static const char *find_frame(const char *at, const char *end, const char *nonce)
{
    for (; (at = memchr(at, FRAME_START, (size_t)(end - at))); at++) {
        size_t rest = (size_t)(end - at) - 1;
        if (memcmp(at + 1, nonce, rest < NONCE_SIZE ? rest : NONCE_SIZE) == 0)
            return at;
    }
    return end;
}

bool frames_next(struct frame_reader *reader, const char *nonce, bool is_last, struct frame *frame)
{
    size_t size = reader->held.count - reader->used;
    if (!size)
        return false;
    const char *at = reader->held.at + reader->used;
    *frame = (struct frame){0, at, (size_t)(find_frame(at, at + size, nonce) - at)};
    const char *close =
        frame->size ? NULL : memchr(at, FRAME_END, size < PIPE_BUF ? size : PIPE_BUF);
    if (close && close - at >= NONCE_SIZE + 2 && at[NONCE_SIZE + 1]) {
        const char *text = at + NONCE_SIZE + 2;
        *frame = (struct frame){text[-1], text, (size_t)(close - text)};
        reader->used += (size_t)(close - at) + 1;
        return true;
    }
    if (!frame->size && (close || is_last || size > PIPE_BUF))
        frame->size = 1;
    reader->used += frame->size;
    return frame->size;
}
