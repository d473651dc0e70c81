/* The calling thread's signal mask, as the kernel has it: libc's own signals too. No state. */
#ifndef PINSHIM_OS_SIGNAL_MASK_H
#define PINSHIM_OS_SIGNAL_MASK_H

#include <stdint.h>

#define SIGNAL_BIT(number) (1ULL << ((number)-1))

/*
 * Keeps handlers from running on this thread, but lets faults through. Returns the earlier mask.
 * Signals with no handler are left alone: blocked here, an ignored one would wake another thread.
 */
uint64_t signal_mask_defer_handlers(void);
void signal_mask_set(uint64_t mask);

#endif
