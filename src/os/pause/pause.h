/*
 * Runs a function while every thread of the process stands still, the caller too. A short-lived
 * helper that shares our memory stops them with ptrace, which needs nothing of them: no signal, no
 * stack and no handler. Callers serialise pauses.
 */
#ifndef PINSHIM_OS_PAUSE_PAUSE_H
#define PINSHIM_OS_PAUSE_PAUSE_H

#include "os/basics.h"

struct pause;

/*
 * Runs in the helper, on a stack of its own, with the caller's thread-local variables. It must take
 * no lock, allocate nothing and cause no fault. It can open three files even if the program cannot.
 */
typedef void pause_work_fn(const struct pause *pause, void *data);

/*
 * NULL once `work` has run, which may be NULL. Otherwise a literal that says why not. If the helper
 * is killed, or hangs for two seconds, `work` ends at any instruction, and the threads go on at
 * once.
 */
const char *pause_threads(pause_work_fn *work, void *data);

/* Work that can be done in parts asks this after each, to keep the pause short. */
bool pause_has_time(const struct pause *pause);
/* Copies whole pages for as long as there is time, and at least some. Returns how many bytes. */
size_t pause_copy(const struct pause *pause, uintptr_t to, uintptr_t from, size_t size);
/* Whether a thread sleeps there on a futex that the kernel knows by its page, not its address. */
bool pause_has_shared_sleeper(const struct pause *pause, uintptr_t start, uintptr_t end);

#endif
