/*
 * Serves the listed sizes from pinned memory. Both calls keep errno and are no cancellation points.
 * The settings are read once, at load, so there is no lock here.
 */
#ifndef PINSHIM_ALLOC_PINNED_HEAP_H
#define PINSHIM_ALLOC_PINNED_HEAP_H

#include <stddef.h>

/* NULL means that the allocation is to be an ordinary one. */
void *pinned_heap_allocate(size_t alignment, size_t size, const void *return_address);

/* `memory` starts one of the live blocks. Never waits for the driver. */
void pinned_heap_free(void *memory);

#endif
