/*
 * Owns the set of live mirrors, and decides which bytes to push before GPU work and to pull after.
 * Its lock guards them all, and is never held across a driver call.
 *
 * A mirror is "exposed" from the moment work that may write it is queued, until a pull that began
 * with no work pending. Only exposed bytes are ever read from pinned memory.
 */
#ifndef PINSHIM_MIRROR_COHERENCE_H
#define PINSHIM_MIRROR_COHERENCE_H

#include "os/lifecycle.h"
#include "shim/mirror/mirror.h"

void coherence_add(struct mirror *mirror);
/* With a last pull, unless the pinned memory is already gone. */
void coherence_remove(struct mirror *mirror, bool pull);
bool coherence_has_mirrors(void);
bool coherence_is_exposed(void);

struct access {
    struct mirror *mirror;
    struct stretch stretch;
};

/* Call these two after work_begin: for work that can reach any byte, and for work on a few. */
void coherence_before_kernel(void);
void coherence_before_access(const struct access *accesses, size_t count, bool writes);

void coherence_push(void);
void coherence_pull(void);

/* Small mirrors are swept apart from large ones, which would otherwise keep them waiting. */
enum mirror_class {
    SMALL_MIRRORS,
    LARGE_MIRRORS,
    MIRROR_CLASSES
};

/* Merges up to `budget` bytes both ways, going on where it stopped. True if more are waiting. */
bool coherence_sweep(enum mirror_class which, size_t budget);

void coherence_fork(enum fork_step step);

#endif
