#include "cli/terminal.h"

#include <signal.h>
#include <stdio.h>

#include "base/io.h"
#include "base/progress.h"
#include "base/text.h"

enum { BAR_WIDTH = 30 };

static bool bar_shown;

bool can_converse(int output)
{
    pid_t foreground = tcgetpgrp(STDIN_FILENO);
    return isatty(STDIN_FILENO) && isatty(output) && (foreground <= 0 || foreground == getpgrp());
}

void print_untrusted(FILE *to, const char *text, size_t most)
{
    auto_free char *clean = printable(text);
    size_t length = strnlen(clean, most);
    while ((clean[length] & 0xc0) == 0x80)
        length++;
    fwrite(clean, 1, length, to);
    if (clean[length])
        fputs("...", to);
}

bool use_colour(void)
{
    static int answer = -1;
    if (answer < 0)
        answer = isatty(STDOUT_FILENO) && !getenv("NO_COLOR");
    return answer;
}

static const char *colour_of(const char *line, bool *in_hunk)
{
    if (strncmp(line, "diff --git ", 11) == 0)
        *in_hunk = false;
    if (strncmp(line, "@@ ", 3) == 0)
        return *in_hunk = true, "36";
    if (*line == ' ')
        return NULL;
    return !*in_hunk ? "1" : *line == '+' ? "32" : *line == '-' ? "31" : NULL;
}

static void print_line(FILE *to, char *line, const char *colour)
{
    line[strcspn(line, "\n")] = 0;
    if (colour)
        fprintf(to, "\033[%sm", colour);
    for (char *part; (part = strsep(&line, "\t"));) {
        auto_free char *clean = printable(part);
        fprintf(to, line ? "%s\t" : "%s", clean);
    }
    fputs(colour ? "\033[m\n" : "\n", to);
}

void page_patch(int fd)
{
    FILE *patch = must(fdopen(fd, "r"));
    setenv("LESS", "FRX", false);
    FILE *pager = popen("${PAGER:-$(command -v less || echo cat)}", "we");
    signal(SIGPIPE, SIG_IGN);
    auto_free char *line = NULL;
    size_t room = 0;
    for (bool in_hunk = false; getline(&line, &room, patch) > 0;)
        print_line(pager ? pager : stdout, line, use_colour() ? colour_of(line, &in_hunk) : NULL);
    if (pager)
        pclose(pager);
    fclose(patch);
}

static void draw_bar(const struct progress *progress)
{
    uint64_t total = progress->total > progress->done ? progress->total : progress->done;
    fprintf(stderr, "\r%s [%-*.*s] %llu/%llu", progress->what, BAR_WIDTH,
            (int)(progress->done * BAR_WIDTH / (total ? total : 1)),
            "##############################", (unsigned long long)progress->done,
            (unsigned long long)total);
    bar_shown = true;
}

void progress_begin(void)
{
    if (isatty(STDERR_FILENO))
        progress_hook = draw_bar;
}

void progress_end(void)
{
    if (bar_shown)
        fputs("\r\033[K", stderr);
    bar_shown = false;
}
