/*
 * One stretch of host bytes that is kept equal to pinned bytes by copying, and its twin.
 * coherence.c decides when, and LOCK_MIRRORS guards every mirror that it has been given.
 */
#ifndef PINSHIM_MIRROR_MIRROR_H
#define PINSHIM_MIRROR_MIRROR_H

#include "shim/mirror/twin.h"

#include <sys/queue.h>

/* Offsets into a mirror. */
struct stretch {
    size_t from, to;
};

static inline bool stretch_is_empty(struct stretch stretch)
{
    return stretch.from >= stretch.to;
}

static inline struct stretch stretch_within(struct stretch stretch, struct stretch bounds)
{
    return (struct stretch){max_size(stretch.from, bounds.from), min_size(stretch.to, bounds.to)};
}

static inline void stretch_widen(struct stretch *stretch, struct stretch by)
{
    if (!stretch_is_empty(*stretch))
        by = (struct stretch){min_size(stretch->from, by.from), max_size(stretch->to, by.to)};
    *stretch = by;
}

struct mirror {
    uintptr_t host, twin, pinned;
    size_t size;
    bool gpu_writes; /* false for a range that is read-only to the GPU: it is never pulled */
    bool loss_told;
    struct stretch gone; /* found unmapped: whatever is there later belongs to someone else */

    /* For the edge of an alias, which is the program's only for as long as the alias is. */
    const struct alias *alias;
    uintptr_t aliased_line;

    /* The rest is coherence.c's. */
    LIST_ENTRY(mirror) reachable_link, use_link;
    bool kernel_reachable, kernels_write;
    struct stretch in_use; /* what queued work may read or write; empty unless it is in list */
    struct stretch gpu_may_write; /* what the GPU may have written since the last pull */
    uint64_t pushed_for;          /* the demands when its last push for kernels began */
    bool quiet;                   /* the GPU has been idle since the sweep began its pass */
};

/* Allocates the twin and copies the host's bytes across. False if either fails. */
bool mirror_open(struct mirror *mirror, uintptr_t host, uintptr_t pinned, size_t size,
                 bool gpu_writes);
void mirror_close(struct mirror *mirror);
bool mirror_any(void);

struct carried {
    bool changed;
    bool complete; /* false if some bytes had to be left for later, because of protection */
};
/* Within a fault scope. */
struct carried mirror_carry(struct mirror *mirror, enum twin_way way, struct stretch stretch);

#endif
