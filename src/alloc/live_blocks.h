/*
 * The table of the blocks that the program has not freed. Every free() asks it, so readers take no
 * lock. Writers hold LOCK_ALLOCATIONS.
 */
#ifndef PINSHIM_ALLOC_LIVE_BLOCKS_H
#define PINSHIM_ALLOC_LIVE_BLOCKS_H

#include "alloc/block.h"

#include <stdbool.h>

/* The length of the block that starts here, or 0 if there is none. */
size_t live_blocks_length(const void *memory);
/* Whether the bytes lie in one block. False in a forked child, whose copies are not pinned. */
bool live_blocks_pin(const void *start, size_t size);
bool live_blocks_are_full(void);

/* These two take the lock. */
bool live_blocks_add(const struct block *block);
bool live_blocks_remove(const void *memory, struct block *block);

/* These two are for a fork, which holds it. */
void live_blocks_visit_pinned(void (*visit)(const struct block *block));
void live_blocks_mark_as_copies(void);

#endif
