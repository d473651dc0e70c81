/*
 * Decides which mirrored bytes to push before GPU work, and to pull after it. LOCK_MIRRORS guards
 * every mirror that it knows.
 *
 * Kernels can reach only the mirrors whose device address has left the shim. A mirror is in GPU use
 * from the push for some work until a pull that began with that work finished. Only mirrors in use
 * are pulled or swept, and only in the bytes that the work may have written.
 */
#ifndef PINSHIM_MIRROR_COHERENCE_H
#define PINSHIM_MIRROR_COHERENCE_H

#include "shim/mirror/round.h"

/* `writes` is false as long as only graphs know the address, and copy from it. */
void coherence_publish(struct mirror *mirror, bool writes);
/* With a last pull, unless the pinned memory is already gone. */
void coherence_forget(struct mirror *mirror, bool pull);

/* For anyone to read, without the lock. */
extern struct coherence {
    atomic_size_t reachable_bytes[MIRROR_CLASSES]; /* what a push for kernels costs */
    atomic_size_t in_gpu_use, gpu_may_write;       /* counts of mirrors */
    _Atomic uint64_t pulled_at;    /* the timelines' progress when the last whole pull began */
    atomic_uint waits_that_pulled; /* and found changes, which no poller can have seen */
    /* A launch adds one, which hands its thread's writes to the next push for kernels. */
    _Atomic uint64_t demands[MIRROR_CLASSES];
    /* Add one when a stream may wait for another: its wait then tells of that one's work too. */
    _Atomic uint64_t joins;
} coherence;

static inline size_t coherence_reachable_bytes(void)
{
    return coherence.reachable_bytes[SMALL_MIRRORS] + coherence.reachable_bytes[LARGE_MIRRORS];
}

/* A push that is queued has put no mirror in use yet. */
static inline bool coherence_is_in_play(void)
{
    return coherence.in_gpu_use || coherence_reachable_bytes();
}

/* A launch may reach every mirror. Returns the bytes that a push must compare for it. */
size_t coherence_demand_all(void);
/* The same for the small mirrors, which any launch may reach. */
size_t coherence_demand_small(void);
/* The same for the large ones among these addresses. Sets `in_use` if earlier work has one. */
size_t coherence_demand_named(uintptr_t start, uintptr_t end, struct stream_id stream,
                              bool *in_use);

/*
 * Call these while the work's timeline is busy. Given a stream, a push or a pull leaves out the
 * large mirrors that one other stream alone has named.
 */
void coherence_push_for_kernels(const struct stream_id *stream);
void coherence_push_for_copy(struct mirror *mirrors, size_t count, uintptr_t start, size_t size,
                             bool writes);
/* For all the work that is queued, after host code has run in the midst of it. */
void coherence_push_for_queued(void);

void coherence_pull_for(const struct stream_id *stream);

static inline void coherence_pull(void)
{
    coherence_pull_for(NULL);
}

struct sweep_outcome {
    bool pushed, pulled;
    bool notice; /* a short change with none beside it was pulled */
};

/* Compares the mirrors in use both ways: those of one class, and any that a flag leads to. */
struct sweep_outcome coherence_sweep(enum mirror_class which);

#endif
