/*
 * The allocator under test, called through pointers so that the compiler drops no call. Filled
 * before main(), so it needs no lock.
 *
 * A sanitizer's own malloc comes before every preload. In such a build the pointers lead straight
 * into libpinshim-alloc.so: its logic is checked, but not that it takes the place of malloc.
 */
#ifndef PINSHIM_TEST_HEAP_H
#define PINSHIM_TEST_HEAP_H

#include <sys/types.h>

#include "support/support.h"

/* meson.build lists these sizes: 100,256K-1M,16M,40M. */
#define TINY ((size_t)100)
#define LOW (256 * KIB)
#define HIGH MIB
#define LISTED (16 * MIB)
#define LARGE (40 * MIB)
#define UNLISTED (2 * MIB)

extern struct heap {
    void *(*malloc)(size_t size);
    void *(*calloc)(size_t count, size_t size);
    void *(*realloc)(void *memory, size_t size);
    void *(*reallocarray)(void *memory, size_t count, size_t size);
    int (*posix_memalign)(void **result, size_t alignment, size_t size);
    void *(*aligned_alloc)(size_t alignment, size_t size);
    void *(*memalign)(size_t alignment, size_t size);
    void *(*valloc)(size_t size);
    void *(*pvalloc)(size_t size);
    void (*free)(void *memory);
    size_t (*usable_size)(void *memory);
    bool (*born_pinned)(const void *start, size_t size);
} heap;

/* Skips the case in a build whose sanitizer has replaced malloc. */
void require_interposition(void);

/* Each expects memory of its kind, and fills it with the pattern of `seed`. */
uint8_t *pinned_malloc(size_t size, uint32_t seed);
uint8_t *ordinary_malloc(size_t size, uint32_t seed);

/* Has a kernel write through the host address, and checks the result. */
void expect_same_address(void *memory, size_t size);

void expect_child_succeeded(pid_t child);

#endif
