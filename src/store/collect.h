/* Gives back the records and stashes that neither a manifest nor an object in memory reaches. */
#pragma once

/* No dump or sync may be under way. */
int store_collect(void);
