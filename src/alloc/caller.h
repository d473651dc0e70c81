/*
 * Tells the program's allocations from those of the driver, the shim and the C library, which hold
 * locks that a helper thread would need. Its state is constant after load, so it has no lock.
 */
#ifndef PINSHIM_ALLOC_CALLER_H
#define PINSHIM_ALLOC_CALLER_H

#include <stdbool.h>

/* Loads the unwinder now, since its first use calls the dynamic loader. */
void caller_prepare(void);

/* Ask this first: it never waits. `return_address` is where the hook returns to. */
bool caller_is_runtime(const void *return_address);
/* Examines the whole stack. It waits while another thread forks. */
bool caller_may_hold_locks(void);

#endif
