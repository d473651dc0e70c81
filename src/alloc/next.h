/*
 * The allocator that the program would have used without this library. Looking it up may itself
 * allocate, so a small arena serves the calls that arrive meanwhile. No lock: one atomic state.
 */
#ifndef PINSHIM_ALLOC_NEXT_H
#define PINSHIM_ALLOC_NEXT_H

#include <stddef.h>

struct allocator {
    void *(*malloc)(size_t size);
    void *(*calloc)(size_t count, size_t size);
    void *(*realloc)(void *memory, size_t size);
    void *(*memalign)(size_t alignment, size_t size);
    void *(*aligned_alloc)(size_t alignment, size_t size);
    int (*posix_memalign)(void **result, size_t alignment, size_t size);
    void (*free)(void *memory);
    size_t (*usable_size)(void *memory);
};

/* The arena while the lookup is under way, and the real allocator ever after. */
const struct allocator *next(void);

#endif
