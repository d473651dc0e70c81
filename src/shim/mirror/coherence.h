/*
 * Decides which mirrored bytes to push before GPU work, and to pull after it. LOCK_MIRRORS guards
 * every mirror that it knows.
 *
 * Kernels can reach only published mirrors, whose device address has left the shim. A mirror is in
 * flight from the push for some work until a pull that began with no work unfinished. Only mirrors
 * in flight are pulled or swept, and only in the bytes that the work may have written.
 */
#ifndef PINSHIM_MIRROR_COHERENCE_H
#define PINSHIM_MIRROR_COHERENCE_H

#include "shim/mirror/mirror.h"

#include <stdatomic.h>

/* `writes` is false as long as only graphs know the address, and copy from it. */
void coherence_publish(struct mirror *mirror, bool writes);
/* With a last pull, unless the pinned memory is already gone. */
void coherence_forget(struct mirror *mirror, bool pull);

/* For anyone to read, without the lock. */
extern struct coherence {
    atomic_size_t reachable_bytes;           /* what a push for kernels costs */
    atomic_size_t in_gpu_use, gpu_may_write; /* mirrors; and those of them that the GPU may write */
    _Atomic uint64_t pulled_at; /* the timelines' progress when the last whole pull began */
    /* A launch adds one, which hands its thread's writes to the next push for kernels. */
    _Atomic uint64_t demands;
} coherence;

/* A push that is queued has put no mirror in flight yet. */
static inline bool coherence_is_in_play(void)
{
    return coherence.in_gpu_use || coherence.reachable_bytes;
}

/* Call these while the work's timeline is busy. */
void coherence_push_for_kernels(void);
void coherence_push_for_copy(struct mirror *mirrors, size_t count, uintptr_t start, size_t size,
                             bool writes);
/* For all the work that is queued, after host code has run in the midst of it. */
void coherence_push_for_queued(void);

void coherence_pull(void);

/* Small mirrors are swept apart from large ones, which would otherwise keep them waiting. */
enum mirror_class {
    SMALL_MIRRORS,
    LARGE_MIRRORS,
    MIRROR_CLASSES
};

struct sweep_outcome {
    bool more;           /* are waiting */
    bool pushed, pulled; /* changes, in a mirror that kernels can reach */
};
/* Compares up to `budget` bytes both ways, going on where it stopped. */
void coherence_sweep(enum mirror_class which, size_t budget, struct sweep_outcome *outcome);

#endif
