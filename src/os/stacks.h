/* Finds the stacks that the kernel and libc know of. No state. */
#ifndef PINSHIM_OS_STACKS_H
#define PINSHIM_OS_STACKS_H

#include "os/vma.h"

/* Where, from `start` up, a thread's stack may begin in this mapping; its end if there is none. */
uintptr_t stacks_begin_in(const struct vma *vma, uintptr_t start);

#endif
