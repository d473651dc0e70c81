/*
 * One stretch of host bytes that is kept equal to pinned bytes by copying, and its twin.
 * coherence.c decides when, and LOCK_MIRRORS guards every mirror that it has been given.
 */
#ifndef PINSHIM_MIRROR_MIRROR_H
#define PINSHIM_MIRROR_MIRROR_H

#include "os/fault.h"
#include "shim/gpu/stream.h"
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
    uintptr_t host; /* the program's address */
    /* For shared memory, `sides.host` is in a second mapping, which the program cannot drop. */
    struct twin_sides sides;
    struct stretch gone; /* found unmapped: whatever is there later belongs to someone else */
    /* For the edge of an alias, which is the program's only for as long as the alias is. */
    const struct alias *alias;
    uintptr_t aliased_line;
    LIST_ENTRY(mirror) link; /* round.c's, as are the first two of these */
    bool listed, being_compared;
    bool incomplete; /* the latest pull had to leave bytes behind, because of protection */
    bool gpu_writes; /* false for a range that is read-only to the GPU: it is never pulled */
    bool loss_told;

    /* coherence.c's */
    bool kernel_reachable, kernels_write;
    struct stretch in_use;        /* what queued work may read or write */
    struct stretch gpu_may_write; /* what that work may have written since the last pull */
    uint64_t uses, namings;       /* by any work, and by launches under --reach arguments */
    uint64_t pushed_for;          /* the demand that its last push for kernels has met */
    uint64_t last_round, seen;    /* the last round to come to it, and the demand or uses then */
    struct stream_id user;        /* the one stream that has named it, unless `joins` is old */
    uint64_t joins;
};

static inline bool mirror_is_open(const struct mirror *mirror)
{
    return mirror->sides.twin;
}

static inline struct mirror *mirror_of(const struct twin_sides *sides)
{
    return CONTAINER_OF(sides, struct mirror, sides);
}

/*
 * A second mapping of shared memory. A driver would hold the pages themselves, so another process
 * gets the GPU's result even if this one has unmapped or protected them. Returns where the first
 * byte is in that mapping; or `host` itself, unless all of it is shared.
 */
uintptr_t mirror_map_again(uintptr_t host, size_t bytes);
void mirror_unmap_again(uintptr_t again, uintptr_t host, size_t bytes);

/* Allocates the twin and copies the host's bytes across. False if either fails. */
bool mirror_open(struct mirror *mirror, uintptr_t host, uintptr_t pinned, size_t size,
                 bool gpu_writes, bool may_be_shared);
void mirror_close(struct mirror *mirror);
bool mirror_any(void);
/* A few closed mirrors' twins are kept for the next, until any context ends. */
void mirror_free_spares(CUcontext context);

/* The rest need a fault scope. This one returns whether any byte was carried. */
bool mirror_carry(struct mirror *mirror, enum twin_way way, struct stretch stretch,
                  struct twin_flags *flags);
/* False if the program has put other memory in the place of any of these bytes. */
bool mirror_has_its_pages(struct mirror *mirror, struct stretch stretch);
/* Returns the offset at which the page of the fault ends. */
size_t mirror_note_fault(struct mirror *mirror, enum twin_way way, const struct fault *fault);
/* After a pull: tells the user if the GPU's writes among these bytes have not arrived. */
void mirror_tell_loss(struct mirror *mirror, struct stretch stretch);

#endif
