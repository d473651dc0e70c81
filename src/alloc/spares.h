/*
 * Blocks that the program has freed. Giving one back to the driver waits for GPU work, which
 * free() must not do, so they are kept for reuse and a helper thread releases any excess.
 * The list is guarded by lock.h, which these functions take themselves.
 */
#ifndef PINSHIM_ALLOC_SPARES_H
#define PINSHIM_ALLOC_SPARES_H

#include "alloc/pinned.h"

bool spares_take(struct block *block, size_t alignment, size_t length);
void spares_put(const struct block *block);

/* For helper threads. Both release the oldest first; the second says whether there were any. */
void spares_release_excess(void);
bool spares_release_all(void);

/* True if there is an excess that nobody is releasing; the caller must then see to it. */
bool spares_claim_excess(void);
void spares_unclaim_excess(void);

void spares_after_fork_in_child(void);

#endif
