/*
 * Fails the Nth system call or allocation that the shim makes, and keeps account of the memory
 * that it holds. The account of mappings has a lock; the counters are atomic.
 */
#ifndef PINSHIM_COHERENCE_SABOTEUR_H
#define PINSHIM_COHERENCE_SABOTEUR_H

#include <stdbool.h>
#include <stddef.h>

enum sabotage {
    SABOTAGE_ALLOCATIONS,
    SABOTAGE_MAPPINGS,
    SABOTAGE_OTHER_CALLS,
    /* As Linux 4.9 does, a refused mremap first unmaps its destination. */
    SABOTAGE_OLD_MREMAP,
};

/* Once, before the shim has done anything. */
void saboteur_install(void);
/* Counted from now; 0 disarms. */
void saboteur_arm(enum sabotage kind, long nth);
/* The name of the call that was failed, or NULL. */
const char *saboteur_victim(void);

long saboteur_live_allocations(void);
/* What the shim has mapped and not unmapped, wherever it has moved it since. */
size_t saboteur_mapped_bytes(void);
/* Takes these pages off the account, since they are the program's. */
void saboteur_forget(const void *start, size_t size);

#endif
