/*
 * A few KiB of static memory for the allocations that dlsym makes while the real allocator is
 * being looked up. Nothing in it is ever reused. No lock: one atomic offset.
 */
#ifndef PINSHIM_ALLOC_ARENA_H
#define PINSHIM_ALLOC_ARENA_H

#include <stdbool.h>

#include "alloc/next.h"

extern const struct allocator arena;

bool arena_holds(const void *memory);

#endif
