/*
 * The driver, the context that this library owns, and the blocks allocated in it. A mutex of its
 * own guards connecting. Only helper threads (helper.h) allocate and free, so the context and the
 * capture mode that these calls set never show on a thread of the program.
 */
#ifndef PINSHIM_ALLOC_PINNED_H
#define PINSHIM_ALLOC_PINNED_H

#include <stdbool.h>
#include <stddef.h>

struct block {
    char *start;   /* whole pages that belong to no other allocation */
    size_t length; /* a multiple of the page size */
    void *base;    /* what the driver returned; NULL for a forked child's private copy */
};

/* False after a fork or exit has put the driver out of reach. Any thread may ask. */
bool pinned_is_possible(void);

/* `alignment` is a power of two, and at least a page. */
bool pinned_allocate(struct block *block, size_t alignment, size_t length);

/* May wait for all GPU work. */
void pinned_free(const struct block *block);

void pinned_after_fork_in_child(void);

#endif
