/*
 * Puts a second mapping of pinned memory in the place of the program's own pages, and ordinary
 * pages back. LOCK_ALIASES serialises swaps and guards the list of aliases. It is held across
 * fork, and never across a driver call or an allocation.
 */
#ifndef PINSHIM_ALIAS_ALIAS_H
#define PINSHIM_ALIAS_ALIAS_H

#include "os/lifecycle.h"
#include "shim/pinned/pool.h"
#include "util/settings.h"

/* The pages of a range that are worth aliasing: its longest stretch of private, anonymous ones. */
struct alias_plan {
    uintptr_t start;
    size_t size;            /* 0 if there are none */
    enum alias_route route; /* set by alias_attach */
    const char *obstacle;   /* why there is no alias */
};
struct alias_plan alias_plan(uintptr_t start, uintptr_t end);
/* How many aliases exist now. */
size_t alias_total(void);
/* Whether one of them has some of these bytes. */
bool alias_overlaps(uintptr_t start, uintptr_t end);

/*
 * `pinned` is where the plan's first byte belongs, in an exclusive lease. If only part can be
 * swapped, the plan shrinks to that. NULL, with the program's pages untouched, if none can.
 */
struct alias *alias_attach(struct alias_plan *plan, uintptr_t pinned);

/*
 * Gives the program ordinary pages again. If the kernel holds them, or the threads cannot be
 * paused, it is put off: the alias then takes the lease, and leaves `lease` empty.
 */
void alias_detach(struct alias *alias, struct lease *lease);
/* The same, but if it cannot be done now, returns false and leaves the alias in use. */
bool alias_try_detach(struct alias *alias, struct lease *lease);
/*
 * Takes back an alias that was put off, with its lease, for a range within the one that it served.
 * The plan tells which of the range's bytes it has. NULL if there is none.
 */
struct alias *alias_reclaim(uintptr_t host, size_t size, CUcontext context, struct alias_plan *plan,
                            struct lease *lease);
/* Whether alias_reclaim would find one now. */
bool alias_can_reclaim(uintptr_t host, size_t size, CUcontext context);
/* Zeroes the pages there of any alias that was put off, as MADV_DONTNEED does ordinary ones. */
void alias_discard(uintptr_t start, uintptr_t end);
/* Tries the swaps that were put off. */
void alias_retry(void);

/* Whether the aliased line at `address` is still ours. Within a fault scope; takes no lock. */
bool alias_still_at(const struct alias *alias, uintptr_t address);

/* Gives a forked child a private copy of every alias. */
void alias_fork(enum fork_step step);

#endif
