/*
 * Every lock, and their one order: a thread takes only locks that stand below those it holds.
 * Debug and sanitizer builds check that. Each lock lends a waiter's priority to its holder, has
 * one condition to wait on, and is free again in a forked child.
 */
#ifndef PINSHIM_OS_LOCK_H
#define PINSHIM_OS_LOCK_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/* Those down to PUSH_QUEUE are held across driver calls; the others never are. */
#define LOCKS(X)                                                                           \
    X(POLLING)           /* no stream that is being asked about may end, or be captured */ \
    X(IDLE_WORK)         /* clean-up that would wait for the GPU */                        \
    X(SHARED_PAGES)      /* ranges that share one registration */                          \
    X(ALLOCATOR_CONTEXT) /* the allocator's driver and context */                          \
    X(PUSH_QUEUE)        /* the shim's own stream */                                       \
    X(TABLE)             /* the ranges, and who holds them */                              \
    X(TRANSLATIONS)      /* the host addresses that kernels may be given */                \
    X(HOST_NODES)        /* the wrappers of graphs' host functions */                      \
    X(NODE_RECORDS)      /* graph nodes as the program gave them */                        \
    X(LAYOUTS)           /* the kernels' parameter layouts */                              \
    X(SET_PARAMETERS)    /* what cuParamSet* gave each function */                         \
    X(IPC_EVENTS)        /* the events that other processes share */                       \
    X(SWEEP)             /* the background threads' start and sleep */                     \
    X(MIRRORS)           /* every mirror and its twin */                                   \
    X(COMPARERS)         /* the threads that share a large comparison */                   \
    X(ALIASES)           /* every alias; one swap at a time */                             \
    X(PAGE_MARKS)        /* the marks on registered pages */                               \
    X(TIMELINES)         /* the streams with unfinished work, or a capture */              \
    X(POOL)              /* the pinned blocks */                                           \
    X(CONTEXTS)          /* who holds or borrows each context; its scratch bytes */        \
    X(ALLOCATIONS)       /* the allocator's blocks */                                      \
    X(REPORT)            /* saving the report */                                           \
    X(SETTINGS)          /* their one reading */                                           \
    X(SYMBOLS)           /* the count of walks over the loaded libraries */                \
    X(SPAN_MAPS)         /* every span map */

#define LOCK_ID(name) LOCK_##name,
enum lock {
    LOCKS(LOCK_ID) LOCK_COUNT
};

void lock_take(enum lock lock);
/* False if it is not free within that time, which may be 0. */
bool lock_take_within(enum lock lock, uint64_t nanoseconds);
void lock_drop(enum lock lock);
bool lock_is_mine(enum lock lock);

/* Drops the lock until another thread notifies it, or a spurious wake-up. Never cancelled. */
void lock_wait(enum lock lock);
void lock_notify(enum lock lock);

/*
 * A signal handler that calls exit never returns to the code that holds its thread's locks. Call
 * this where that may have happened, so that threads which the exit waits for can give up.
 */
void lock_strand_held(void);
bool lock_take_unless_stranded(enum lock lock);

static inline enum lock lock_taken(enum lock lock)
{
    lock_take(lock);
    return lock;
}

static inline void lock_drop_at(const enum lock *lock)
{
    lock_drop(*lock);
}

/* Holds a lock for the rest of the block. */
#define HOLD(name) \
    const enum lock held_##name __attribute__((cleanup(lock_drop_at), unused)) = lock_taken(name)

static inline int cancellation_defer(void)
{
    int state;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    return state;
}

static inline void cancellation_restore(const int *state)
{
    pthread_setcancelstate(*state, NULL);
}

/* For the rest of the block. Reading /proc is a cancellation point, and a driver's call is not. */
#define DEFER_CANCELLATION()                                                         \
    const int cancel_state_ __attribute__((cleanup(cancellation_restore), unused)) = \
        cancellation_defer()

/* Only the forking thread is left, and whatever the others held is free. */
void lock_forked(void);

#endif
