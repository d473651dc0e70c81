/*
 * The short-lived threads that make this library's driver calls. malloc is called under locks that
 * nobody can list, so the program's thread never enters the driver: it waits for a helper, and
 * gives up at a deadline. No lock: a request changes hands through one atomic flag.
 */
#ifndef PINSHIM_ALLOC_HELPER_H
#define PINSHIM_ALLOC_HELPER_H

#include "alloc/block.h"
#include "os/basics.h"

/* Set on helper threads, and on any thread while it is inside this library. */
extern THREAD_LOCAL bool helper_ordinary_only;

/* Fails at once while an earlier helper is still overdue. */
bool helper_allocate(struct block_shape shape, struct block *block);

/* Starts to release the freed blocks that exceed the limit, and does not wait. */
void helper_release_excess(void);

#endif
