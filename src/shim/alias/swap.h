/*
 * Exchanges the program's pages for a view of pinned memory, and back. Bytes are copied and pages
 * moved only while the threads are paused; pages are faulted in and freed between pauses. The
 * caller holds LOCK_ALIASES.
 */
#ifndef PINSHIM_ALIAS_SWAP_H
#define PINSHIM_ALIAS_SWAP_H

#include "shim/alias/record.h"

/* The obstacle on a board whose pinned memory gives no view. */
extern const char swap_has_no_view[];

/* Grows the alias to its planned size, or until an obstacle. */
void swap_in(struct alias *alias);
/* False if an obstacle has left some of it, such as held pages. A later call goes on from there. */
bool swap_out(struct alias *alias);

#endif
