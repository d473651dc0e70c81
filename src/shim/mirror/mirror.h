/*
 * One stretch of host bytes that is kept equal to pinned bytes by copying, and its twin.
 * coherence.c decides when, and its lock guards every mirror that it has been given.
 */
#ifndef PINSHIM_MIRROR_MIRROR_H
#define PINSHIM_MIRROR_MIRROR_H

#include "shim/mirror/merge.h"

/* Offsets into a mirror; empty when `from` is not below `to`. */
struct stretch {
    size_t from, to;
};

struct mirror {
    uintptr_t host, twin, pinned;
    size_t size;
    bool writable;
    bool loss_told;
    struct stretch gone; /* found unmapped: whatever is there later belongs to someone else */

    /* For the edge of an alias, which is the program's only for as long as the alias is. */
    const struct alias *alias;
    uintptr_t aliased_line;

    struct link link, exposed_link;
    struct stretch exposed; /* what the GPU may have written since the last pull */
};

/* Allocates the twin and copies the host's bytes across. False if either fails. */
bool mirror_open(struct mirror *mirror, uintptr_t host, uintptr_t pinned, size_t size,
                 bool writable);
void mirror_close(struct mirror *mirror);

/* Within a fault scope. False if some bytes had to be left for later, because of protection. */
bool mirror_merge(struct mirror *mirror, enum merge_way way, struct stretch stretch);

void stretch_widen(struct stretch *stretch, struct stretch by);

#endif
