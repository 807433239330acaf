/* Lets a person at a terminal choose the step to go back to. */
#pragma once

#include <deltabox.h>

/* Gives the checkpoint that was chosen, or "" if the sandbox has none, and -ECANCELED if the person
 * declines. The list and the prompt go to the standard error. */
int pick_checkpoint(deltabox *sandbox, char id[DELTABOX_ID_SIZE]);
