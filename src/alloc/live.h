/*
 * The table of born-pinned allocations that the program holds, and their private copies in a
 * forked child. Readers take no lock. Every function that changes the table needs lock.h.
 */
#ifndef PINSHIM_ALLOC_LIVE_H
#define PINSHIM_ALLOC_LIVE_H

#include "alloc/pinned.h"

/* The usable size of the allocation that starts here, or 0 if it is not in the table. */
size_t live_length(const void *memory);

/* False in a forked child, whose copies are not pinned. */
bool live_is_pinned(const void *start, size_t size);

bool live_is_full(void);
bool live_add(const struct block *block);
bool live_remove(const void *memory, struct block *block);

void live_before_fork(void);
void live_after_fork_in_parent(void);
void live_after_fork_in_child(void);

#endif
