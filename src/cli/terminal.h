/* What only a person at a terminal gets: colour, a pager and progress bars. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

/* Whether the input and `output` are terminals, and we are not a job in the background, which
 * reading would stop. */
bool can_converse(int output);
/* With control characters escaped, and cut short after about `most` bytes. */
void print_untrusted(FILE *to, const char *text, size_t most);
bool use_colour(void);
/* Takes over `fd`. The patch's text is untrusted, so control characters are escaped. */
void page_patch(int fd);
void progress_begin(void);
void progress_end(void);
