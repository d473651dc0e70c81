#include "os/lock.h"

#include "os/basics.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    STRANDED_CHECK_NS = 50000000
};

static struct {
    _Alignas(64) pthread_mutex_t mutex;
    pthread_cond_t condition;
    atomic_bool stranded;
} locks[LOCK_COUNT];
static pthread_once_t made = PTHREAD_ONCE_INIT;
static atomic_bool in_use;
/* A lock's bit is set from before it is taken until after it is dropped. */
static THREAD_LOCAL volatile uint64_t held;

_Static_assert(LOCK_COUNT <= 64, "each lock needs a bit");

static void make_locks(void)
{
    pthread_mutexattr_t inheriting;

    pthread_mutexattr_init(&inheriting);
    pthread_mutexattr_setprotocol(&inheriting, PTHREAD_PRIO_INHERIT);
    for (enum lock lock = 0; lock < LOCK_COUNT; lock++) {
        pthread_mutex_init(&locks[lock].mutex, &inheriting);
        pthread_cond_init(&locks[lock].condition, NULL);
    }
    in_use = true;
}

static void check_order(enum lock lock)
{
#ifdef PINSHIM_CHECK_LOCKS
#define LOCK_NAME(name) #name,
    static const char names[][24] = {LOCKS(LOCK_NAME)};

    if (held >> lock) {
        fprintf(stderr, "pinshim: lock %s is taken under %s\n", names[lock],
                names[63 - __builtin_clzll(held)]);
        abort();
    }
#endif
    (void)lock;
}

static pthread_mutex_t *approach(enum lock lock)
{
    if (!in_use)
        pthread_once(&made, make_locks);
    check_order(lock);
    held |= 1ULL << lock;
    return &locks[lock].mutex;
}

static void withdraw(enum lock lock)
{
    held &= ~(1ULL << lock);
    if (locks[lock].stranded)
        locks[lock].stranded = false;
}

void lock_take(enum lock lock)
{
    pthread_mutex_lock(approach(lock));
}

bool lock_take_within(enum lock lock, uint64_t nanoseconds)
{
    pthread_mutex_t *mutex = approach(lock);

    if (!pthread_mutex_trylock(mutex))
        return true;

    uint64_t end = nanoseconds_on(CLOCK_REALTIME) + nanoseconds;
    struct timespec deadline = {(time_t)(end / 1000000000), (long)(end % 1000000000)};
    if (nanoseconds && !pthread_mutex_timedlock(mutex, &deadline))
        return true;
    held &= ~(1ULL << lock);
    return false;
}

void lock_drop(enum lock lock)
{
    pthread_mutex_unlock(&locks[lock].mutex);
    withdraw(lock);
}

bool lock_is_mine(enum lock lock)
{
    return held >> lock & 1;
}

void lock_wait(enum lock lock)
{
    DEFER_CANCELLATION();

    pthread_cond_wait(&locks[lock].condition, &locks[lock].mutex);
}

void lock_notify(enum lock lock)
{
    pthread_cond_broadcast(&locks[lock].condition);
}

void lock_strand_held(void)
{
    for (; held; held &= held - 1)
        locks[__builtin_ctzll(held)].stranded = true;
}

bool lock_take_unless_stranded(enum lock lock)
{
    while (!lock_take_within(lock, locks[lock].stranded ? 0 : STRANDED_CHECK_NS))
        if (locks[lock].stranded)
            return false;
    return true;
}

void lock_forked(void)
{
    /* The child's thread has a new identity, so these fail; they tell ThreadSanitizer. */
    while (held)
        lock_drop(__builtin_ctzll(held));
    if (in_use)
        make_locks();
    else
        made = (pthread_once_t)PTHREAD_ONCE_INIT;
}
