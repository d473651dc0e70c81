/* What keeps locks from being left held: by a fork, or by a thread that is cancelled. */
#ifndef PINSHIM_UTIL_LOCK_H
#define PINSHIM_UTIL_LOCK_H

#include "os/lifecycle.h"
#include "os/lock.h"
#include "util/basics.h"

#include <pthread.h>

/* For a lock that is never held across a driver call: the child gets consistent state. */
static inline void lock_across_fork(pthread_mutex_t *lock, enum fork_step step)
{
    if (step == FORK_PREPARE)
        pthread_mutex_lock(lock);
    else
        pthread_mutex_unlock(lock);
}

/* For any other: its holder may be waiting for a lock that the driver's own fork handler took. */
static inline void lock_reset(pthread_mutex_t *lock)
{
    pthread_mutex_init(lock, NULL);
}

static inline void condition_reset(pthread_cond_t *condition)
{
    pthread_cond_init(condition, NULL);
}

/*
 * Zeroes state that a child inherited, perhaps in mid-change, and so cannot free. A copy keeps it
 * reachable, or a program's leak checker would fail the child.
 */
#define ABANDON(variable)                                                    \
    do {                                                                     \
        static __typeof__(variable) inherited __attribute__((used, unused)); \
        inherited = (variable);                                              \
        (variable) = (__typeof__(variable)){0};                              \
    } while (0)

#endif
