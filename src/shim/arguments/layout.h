/*
 * Where a kernel's parameters lie. LOCK_LAYOUTS guards the list of shared layouts. Each of those is
 * constant and never freed, so using one needs no lock.
 */
#ifndef PINSHIM_ARGUMENTS_LAYOUT_H
#define PINSHIM_ARGUMENTS_LAYOUT_H

#include "shim/gpu/abi.h"

#include <stdbool.h>
#include <sys/queue.h>

enum {
    MAX_PARAMETER_BYTES = 32764,
    /* Before CUDA 12.1. */
    OLD_MAX_PARAMETER_BYTES = 4096
};

struct layout {
    SLIST_ENTRY(layout) link;
    unsigned count, size;
    struct parameter {
        uint16_t offset, size;
    } parameters[];
};

/* Adds a parameter to a layout that is being learnt. NOT_SUPPORTED if it is out of order. */
CUresult layout_append(struct layout **layout, size_t offset, size_t size);
/* Takes a finished layout over, and gives the one that all kernels of its shape share. */
const struct layout *layout_share(struct layout *layout);
/* The parameter that holds all of the 8-byte word with that index, or NULL. */
const struct parameter *layout_find_word(const struct layout *layout, size_t index);

#endif
