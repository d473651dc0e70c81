/*
 * What libpinshim-alloc.so exports for libpinshim.so, which finds these as weak symbols: they are
 * NULL in a process without the allocator. No lock.
 */
#ifndef PINSHIM_ALLOC_FOR_SHIM_H
#define PINSHIM_ALLOC_FOR_SHIM_H

#include "os/lifecycle.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define FOR_SHIM __attribute__((weak, visibility("default")))

/* Whether the bytes lie in one pinned allocation that the program has not freed. */
FOR_SHIM bool pinshim_born_pinned(const void *start, size_t size);

/* From now on, but not in a forked child, `bytes` follows all the pinned memory that it has. */
FOR_SHIM void pinshim_alloc_count_in(_Atomic uint64_t *bytes);

/* Has the child of the fork under way get a private copy of these pages. */
typedef bool child_copy_fn(uintptr_t start, size_t size);
FOR_SHIM void pinshim_alloc_fork(enum fork_step step, child_copy_fn *copy);

#endif
