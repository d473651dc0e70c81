/*
 * The pages behind cuMemHostAlloc, mapped as the board maps them. Small allocations share a
 * block. The caller's lock guards the blocks.
 */
#ifndef PINSHIM_BOARD_PINNED_H
#define PINSHIM_BOARD_PINNED_H

#include "board/common/span.h"

#define PINNED_MEMFD_NAME "dmabuf"

struct pinned {
    struct pinned_block *block;
    char *host;
    char *view; /* the same pages, at an address that the program does not know */
    size_t size;
};

/* Only allocations with the same owner share a block. */
bool pinned_allocate(struct pinned *pinned, size_t size, const void *owner);

/* The whole mapping that the allocation lies in. */
struct span pinned_mapping(const struct pinned *pinned);

/* Unmaps a block that is left empty. Other mappings of its pages keep their contents. */
void pinned_free(const struct pinned *pinned);

/* From now on the program's mappings stay: at exit its other threads may still use them. */
void pinned_keep_mappings(void);

#endif
