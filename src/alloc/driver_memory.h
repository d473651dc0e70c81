/*
 * Pinned memory from the driver, in a context that this library owns. LOCK_ALLOCATOR_CONTEXT guards
 * the making of that. Only helper threads allocate and free, so the context and the capture mode
 * that these calls set never show on a thread of the program.
 */
#ifndef PINSHIM_ALLOC_DRIVER_MEMORY_H
#define PINSHIM_ALLOC_DRIVER_MEMORY_H

#include "alloc/block.h"

#include <stdbool.h>

/* Lets this library load and initialise the driver, instead of waiting for the program to. */
void driver_memory_start_early(void);

/* False without a driver, and after a fork or exit has put it out of reach. Any thread may ask. */
bool driver_memory_is_in_reach(void);

bool driver_memory_allocate(struct block_shape shape, struct block *block);
/* May wait for all GPU work. */
void driver_memory_free(const struct block *block);

void driver_memory_forked(void);

#endif
