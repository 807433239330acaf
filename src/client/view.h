/* A view follows its sandbox through a resume and a removal. The command does the work, since the
 * library has no part in a review; see review/view.h. Neither call fails the operation around it.
 */
#pragma once

void view_after_resume(const char *store, const char *name);
/* The command says on stderr where the user's edits are kept, if there are any. */
void view_before_removal(const char *store, const char *name);
