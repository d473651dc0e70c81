/*
 * A kind of I/O for which the kernel holds a buffer's pages. Each program links the cases with one
 * kind, and uses one holder at a time.
 */
#ifndef PINSHIM_TEST_HOLDER_H
#define PINSHIM_TEST_HOLDER_H

#include "support/support.h"

#define HELD_SIZE (512 * KIB)

/* What the shim's log calls it. */
extern const char holder_name[];
/* Whether the kernel says which pages it holds. */
extern const bool holder_tells_addresses;

/* Prepares for I/O, but holds nothing yet. Skips the case if this system lacks the kind. */
void holder_open(void);
/* Queues input to HELD_SIZE bytes. The first call since opening gives the kernel their pages. */
void holder_start(uint8_t *buffer);
/* Waits for that input, and returns how many bytes it was. */
size_t holder_finish(void);
/* Lets go of the pages. Does nothing the second time. */
void holder_close(void);

#endif
