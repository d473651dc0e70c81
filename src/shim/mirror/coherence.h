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

/* `writes` is false as long as only graphs know the address, and copy from it. */
void coherence_publish(struct mirror *mirror, bool writes);
/* With a last pull, unless the pinned memory is already gone. */
void coherence_forget(struct mirror *mirror, bool pull);

/* What a push for kernels costs, in bytes. */
size_t coherence_published_bytes(void);
bool coherence_any_in_flight(void);
/* The same, or published: a push that is queued has put none in flight yet. */
bool coherence_is_in_play(void);
bool coherence_is_exposed(void);

/* Call these while the work's timeline is busy. */
void coherence_push_for_kernels(void);
void coherence_push_for_copy(struct mirror *mirrors, size_t count, uintptr_t start, size_t size,
                             bool writes);
/* For all the work that is queued, after host code has run in the midst of it. */
void coherence_push_for_queued(void);

void coherence_pull(void);
/* Whether no ticket has passed since the last pull began. */
bool coherence_is_up_to_date(void);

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
