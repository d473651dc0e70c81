/*
 * Allocates and frees born-pinned memory, and carries it through a fork. Both calls keep errno and
 * are no cancellation points. They take lock.h.
 */
#ifndef PINSHIM_ALLOC_BORN_H
#define PINSHIM_ALLOC_BORN_H

#include <stddef.h>

/* NULL means that the allocation is to be an ordinary one. `alignment` is a power of two. */
void *born_allocate(size_t alignment, size_t size, const void *return_address);

/* `memory` is in the table of live.h. Never waits for the driver. */
void born_free(void *memory);

#endif
