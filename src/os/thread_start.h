/*
 * Threads of our own. The program's signals never reach them, and they take neither the priority
 * nor the core of the thread that happens to start them. No lock; needs only libc.
 */
#ifndef PINSHIM_OS_THREAD_START_H
#define PINSHIM_OS_THREAD_START_H

#include <pthread.h>
#include <stdbool.h>

bool thread_start_joinable(pthread_t *thread, void *(*run)(void *), void *argument,
                           const char *name);
/* Detached. */
bool thread_start(void *(*run)(void *), const char *name);

#endif
