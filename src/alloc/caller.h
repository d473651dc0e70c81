/*
 * Tells the program's allocations from those of the driver, the shim and the C library, which hold
 * locks that a helper thread would need. It keeps no state, so it has no lock.
 */
#ifndef PINSHIM_ALLOC_CALLER_H
#define PINSHIM_ALLOC_CALLER_H

#include <stdbool.h>

/* Loads the unwinder now, since its first use calls the dynamic loader. */
void caller_prepare(void);

/* `return_address` is where the hook returns to. The rest of the stack is examined as well. */
bool caller_is_program(const void *return_address);

#endif
