/* The pages of one allocation. No state. */
#ifndef PINSHIM_ALLOC_BLOCK_H
#define PINSHIM_ALLOC_BLOCK_H

#include <stddef.h>

struct block {
    char *start;   /* whole pages that belong to no other allocation */
    size_t length; /* a multiple of the page size */
    void *base;    /* what the driver returned; NULL for a forked child's private copy */
};

/* What is asked for. `alignment` is a power of two, and at least a page. */
struct block_shape {
    size_t length, alignment;
};

#endif
