/*
 * Gives a forked child private copies of pages that it does not inherit, such as pinned memory.
 * They are in place before any code there can tell: at its first fault, or else in its first fork
 * handler. The list belongs to the forking thread, so there is no lock.
 */
#ifndef PINSHIM_OS_CHILD_COPY_H
#define PINSHIM_OS_CHILD_COPY_H

#include "os/basics.h"
#include "os/lifecycle.h"

#include <sys/queue.h>

struct child_copy {
    SLIST_ENTRY(child_copy) link;
    uintptr_t start;
    uintptr_t copy; /* private pages in one mapping, whose advice about fork then applies */
    size_t size;
    int protection;
    bool is_guess; /* something else may be at `start` by now, so fill only a hole */
    bool is_ours;  /* made by child_copy_take */
};

/*
 * Both are for the FORK_PREPARE of a row before child_copies_fork's. This one fills `copy`, and
 * the caller unmaps or empties it afterwards.
 */
void child_copy_add(struct child_copy *copy);
/* Copies the mappings in these whole pages. False if some are left out. */
bool child_copy_take(uintptr_t start, size_t size);

void child_copies_fork(enum fork_step step);

#endif
