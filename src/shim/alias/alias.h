/*
 * Puts a second mapping of pinned memory in the place of the program's own pages, and ordinary
 * pages back. LOCK_ALIASES serialises swaps and guards the aliases. It is held across fork, and
 * never across a driver call or an allocation.
 */
#ifndef PINSHIM_ALIAS_ALIAS_H
#define PINSHIM_ALIAS_ALIAS_H

#include "os/lifecycle.h"
#include "shim/pinned/pool.h"
#include "util/settings.h"

/* Each takes a few of the 65,530 mappings that a process may have. */
enum {
    MOST_ALIASES = 4096
};

/* The bytes of a range that are worth aliasing: its longest stretch of private pages. */
struct alias_plan {
    uintptr_t start;
    size_t size;            /* 0 if there are none */
    bool has_file;          /* some of them are a private mapping of a file */
    enum alias_route route; /* set by alias_create */
    const char *obstacle;   /* why there is no alias */
};
/*
 * It includes a partial page at either end if malloc has nothing else there. The swap then
 * overwrites that whole page of the block.
 */
struct alias_plan alias_plan(uintptr_t start, uintptr_t end);
/* How many aliases exist now. */
size_t alias_total(void);
/* Whether one of them may have some of these bytes. Takes no lock. */
bool alias_overlaps(uintptr_t start, uintptr_t end);

/*
 * `pinned` is where the plan's first byte belongs in the lease, whose bytes are overwritten. If
 * only part can be swapped, the plan shrinks to that. NULL, with the program's pages as they were,
 * if none can.
 */
struct alias *alias_create(struct alias_plan *plan, const struct lease *lease, uintptr_t pinned);

/*
 * Gives the program ordinary pages again. That is put off if the kernel holds them, the threads
 * cannot be paused, or another range uses them: the alias then keeps the lease, and empties
 * `lease`.
 */
void alias_detach(struct alias *alias, struct lease *lease);
/* The same, but if it cannot be done now, returns false and leaves the alias in use. */
bool alias_try_detach(struct alias *alias, struct lease *lease);
/*
 * Serves a range from an alias that exists, with that alias's lease: one that was put off, or one
 * whose edge page holds the range. The plan tells which of the range's bytes it has. Else NULL.
 */
struct alias *alias_reclaim(uintptr_t host, size_t size, CUcontext context, struct alias_plan *plan,
                            struct lease *lease);
/* Whether alias_reclaim would find one now. */
bool alias_can_reclaim(uintptr_t host, size_t size, CUcontext context);
/* Does to the aliased pages there what MADV_DONTNEED does to private ones. */
void alias_discard(uintptr_t start, uintptr_t end);
/* Tries the swaps that were put off. */
void alias_retry(void);

/* Whether the aliased line at `address` is still ours. Within a fault scope; takes no lock. */
bool alias_still_at(const struct alias *alias, uintptr_t address);

/* Gives a forked child a private copy of every alias. */
void alias_fork(enum fork_step step);

#endif
