/* What only a person at a terminal gets: colour, a pager and progress bars. */
#pragma once

#include <stdbool.h>

bool use_colour(void);
/* Takes over `fd`. The patch's text is untrusted, so control characters are escaped. */
void page_patch(int fd);
void progress_begin(void);
void progress_end(void);
