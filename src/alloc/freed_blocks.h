/*
 * Blocks that the program has freed. Giving one back to the driver waits for GPU work, which
 * free() must not do, so they are kept for reuse and a helper thread releases any excess.
 * These functions take LOCK_ALLOCATIONS, and never hold it across a driver call.
 */
#ifndef PINSHIM_ALLOC_FREED_BLOCKS_H
#define PINSHIM_ALLOC_FREED_BLOCKS_H

#include "alloc/block.h"

#include <stdbool.h>

bool freed_blocks_take(struct block_shape shape, struct block *block);

/* True if that makes an excess which nobody is releasing; the caller must then see to it. */
bool freed_blocks_put(const struct block *block);
/* For a caller that cannot. */
void freed_blocks_leave_excess(void);

/* For helper threads. The second says whether there were any. */
void freed_blocks_release_excess(void);
bool freed_blocks_release_all(void);

#endif
