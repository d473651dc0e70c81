/*
 * The twin merge: carries to one side only the bytes in which the other differs from the twin,
 * the last contents that both agreed on. Pure: no lock, no state, no system call.
 *
 * The three addresses must be equal modulo MERGE_LINE, and the whole lines around them readable.
 * Each source word is read once, and all of its changed bytes land in one store, so no word tears.
 */
#ifndef PINSHIM_MIRROR_MERGE_H
#define PINSHIM_MIRROR_MERGE_H

#include "util/basics.h"

enum {
    MERGE_LINE = 64
};

enum merge_way {
    MERGE_PUSH,        /* host to pinned, while the pinned bytes are known to equal the twin */
    MERGE_PUSH_SHARED, /* the same, while the GPU may be writing too */
    MERGE_PULL,        /* pinned to host */
};

struct merge {
    enum merge_way way;
    uintptr_t host, twin, pinned;
    size_t size;
    size_t pinned_read, pinned_written; /* added to */
};

/* The fastest form that this CPU has. */
void merge_run(struct merge *merge);

/* The forms, for tests: word by word; SSE2 or NEON; and AVX-512, false where there is none. */
void merge_scalar(struct merge *merge);
void merge_vector(struct merge *merge);
bool merge_masked(struct merge *merge);

#endif
