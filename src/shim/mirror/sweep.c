#include "shim/mirror/sweep.h"

#include "os/thread_start.h"
#include "shim/gpu/work.h"
#include "shim/mirror/coherence.h"
#include "util/lock.h"
#include "util/size.h"

#include <stdlib.h>

enum {
    TICK_NS = 2000000,
    LINGER_TICKS = 25, /* so that a loop of launches never has to wake anybody */
    CORE_SHARE = 16,   /* one part in this; waking and querying take the rest of the tenth */
};
#define SMALL_BUDGET (96 * KIB)
#define SLICE (128 * KIB)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t woken = PTHREAD_COND_INITIALIZER;
static bool has_sweeper, has_watcher;
static int sleepers;

static bool is_busy(void)
{
    return coherence_has_mirrors() && (work_is_pending() || coherence_is_exposed());
}

/* Returns at the next tick that has something to do. */
static void await_tick(void)
{
    for (unsigned idle = 0;; idle++) {
        nanosleep(&(struct timespec){.tv_nsec = TICK_NS}, NULL);
        if (is_busy())
            return;
        if (idle < LINGER_TICKS)
            continue;
        pthread_mutex_lock(&lock);
        ADD(sleepers, 1);
        if (!is_busy())
            pthread_cond_wait(&woken, &lock);
        ADD(sleepers, -1);
        pthread_mutex_unlock(&lock);
        idle = 0;
    }
}

static int64_t cpu_time(void)
{
    return (int64_t)nanoseconds_on(CLOCK_THREAD_CPUTIME_ID);
}

/*
 * Small mirrors that fit one tick's budget are swept at every tick. Everything else is paid for
 * from a credit of CPU time, which grows with the clock and cannot be saved up.
 */
static void *sweeper(void *unused)
{
    const int64_t most_credit = TICK_NS / CORE_SHARE;
    int64_t credit = 0;
    bool backlog = false;

    for (uint64_t last = nanoseconds(), now;; last = now) {
        await_tick();
        now = nanoseconds();
        credit += (int64_t)(now - last) / CORE_SHARE;
        credit = credit < most_credit ? credit : most_credit;
        if (backlog && credit <= 0)
            continue;

        int64_t start = cpu_time();
        backlog = coherence_sweep(SMALL_MIRRORS, SMALL_BUDGET);
        if (!backlog)
            start = cpu_time();
        for (bool more = credit > 0; more;)
            more = coherence_sweep(LARGE_MIRRORS, SLICE) && cpu_time() - start < credit;
        credit -= cpu_time() - start;
    }
    return unused;
}

static void *watcher(void *unused)
{
    for (;;) {
        await_tick();
        work_poll();
        nanosleep(&(struct timespec){.tv_nsec = TICK_NS}, NULL);
    }
    return unused;
}

bool sweep_start(void)
{
    pthread_mutex_lock(&lock);
    has_sweeper = has_sweeper || thread_start(sweeper, "pinshim-sweep");
    lifecycle_expect_exit();
    has_watcher = has_watcher || thread_start(watcher, "pinshim-watch");
    bool started = has_sweeper && has_watcher;
    pthread_mutex_unlock(&lock);
    return started;
}

void sweep_wake(void)
{
    if (!__atomic_load_n(&sleepers, __ATOMIC_SEQ_CST) || !coherence_has_mirrors())
        return;
    pthread_mutex_lock(&lock);
    pthread_cond_broadcast(&woken);
    pthread_mutex_unlock(&lock);
}

void sweep_forked(void)
{
    lock_reset(&lock);
    condition_reset(&woken);
    has_sweeper = has_watcher = false;
    sleepers = 0;
}
