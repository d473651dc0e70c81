/* Facts about the program's threads, and threads of our own. No state. */
#ifndef PINSHIM_OS_THREADS_H
#define PINSHIM_OS_THREADS_H

#include "os/vma.h"

#include <signal.h>

/* False if another thread has SIGSEGV blocked, so that a fault would kill it, or if unknown. */
bool threads_can_take_faults(void);
/* Whether the part of a mapping from `start` up belongs to some thread's stack. */
bool threads_stack_in(const struct vma *vma, uintptr_t start);

/* Blocks every signal but the two that faults raise. */
void thread_block_signals(sigset_t *old);
/* Starts a detached thread that the program's signals never reach. */
bool thread_start(void *(*run)(void *), const char *name);

#endif
