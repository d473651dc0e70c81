/*
 * Carries to one side only the bytes in which the other differs from the twin,
 * the last contents that both agreed on. Pure: no lock, no state, no system call.
 *
 * The three addresses must be equal modulo TWIN_LINE, and the whole lines around them readable.
 * Each source word is read once, and all of its changed bytes land in one store, so no word tears.
 */
#ifndef PINSHIM_MIRROR_TWIN_H
#define PINSHIM_MIRROR_TWIN_H

#include "os/basics.h"

enum {
    TWIN_WORD = 8,
    TWIN_LINE = 64
};

enum twin_way {
    TWIN_PUSH,        /* host to pinned, while the pinned bytes are known to equal the twin */
    TWIN_PUSH_SHARED, /* the same, while the GPU may be writing too */
    TWIN_PULL,        /* pinned to host */
};

struct twin_pass {
    enum twin_way way;
    uintptr_t host, twin, pinned;
    size_t size;
    size_t pinned_read, pinned_written; /* added to */
    bool changed;                       /* set if any byte was carried */
};

static inline struct twin_pass twin_pass_part(const struct twin_pass *pass, size_t from, size_t to)
{
    return (struct twin_pass){.way = pass->way,
                              .host = pass->host + from,
                              .twin = pass->twin + from,
                              .pinned = pass->pinned + from,
                              .size = to - from};
}

/* Makes a `struct twin_pass`, in the fastest form that this CPU has. */
void twin_carry(void *pass);

/* The forms, for tests: word by word; SSE2 or NEON; and AVX-512, false where there is none. */
void twin_carry_scalar(struct twin_pass *pass);
void twin_carry_vector(struct twin_pass *pass);
bool twin_carry_masked(struct twin_pass *pass);

#endif
