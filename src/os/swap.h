/* Replaces pages under a running program without losing a write. Callers serialise swaps. */
#ifndef PINSHIM_OS_SWAP_H
#define PINSHIM_OS_SWAP_H

#include "util/basics.h"

struct swap {
    uintptr_t target;      /* the program's pages */
    uintptr_t replacement; /* a writable mapping, which is moved there with `protection` */
    uintptr_t contents;    /* where to copy the bytes: `replacement`, or another view of it */
    size_t size;
    int protection;
};

/* Whether writers can be held now. Ask before swap_pages. */
bool swap_is_safe(void);

/* Returns how many bytes from the start were replaced. The rest of both mappings is as it was. */
size_t swap_pages(const struct swap *swap);

/* Puts private pages that hold `contents` at `target`, whatever is there. For lone threads. */
bool swap_rebuild(uintptr_t target, uintptr_t contents, size_t size, int protection);

#endif
