/* Finds the stacks of the threads that libc has started. No state. */
#ifndef PINSHIM_OS_STACKS_H
#define PINSHIM_OS_STACKS_H

#include <stdint.h>

/* Where a thread's stack may begin in these adjacent mappings; their end if there is none. */
uintptr_t stacks_begin_in(uintptr_t start, uintptr_t end);

#endif
