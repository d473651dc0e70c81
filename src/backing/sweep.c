#include "backing/sweep.h"

#include "backing/coherence.h"
#include "backing/work.h"
#include "os/threads.h"
#include "util/lock.h"
#include "util/size.h"

#include <stdlib.h>

enum {
    TICK_NS = 2000000,
    LINGER_TICKS = 25, /* so that a loop of launches never has to wake anybody */
    CORE_SHARE = 16,   /* one part in this; waking and querying take the rest of the tenth */
};
#define SMALL_BUDGET (160 * KIB)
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

static void *sweeper(void *unused)
{
    uint64_t wall = nanoseconds();
    uint64_t allowed = 0; /* the reading of this thread's CPU clock up to which it may work */

    for (;;) {
        await_tick();

        uint64_t now = nanoseconds();
        uint64_t cpu = nanoseconds_on(CLOCK_THREAD_CPUTIME_ID);
        allowed = min_size(allowed + (now - wall) / CORE_SHARE, cpu + TICK_NS / CORE_SHARE);
        wall = now;

        bool more[] = {coherence_sweep(SMALL_MIRRORS, SMALL_BUDGET), true};
        /* However much the small ones took, the large ones must get their turn in the end. */
        allowed = max_size(allowed, cpu - min_size(cpu, 2 * TICK_NS));
        bool overdue = allowed + 2 * TICK_NS == cpu;
        while ((more[SMALL_MIRRORS] || more[LARGE_MIRRORS]) &&
               (overdue || nanoseconds_on(CLOCK_THREAD_CPUTIME_ID) < allowed)) {
            for (enum mirror_class class = 0; class < MIRROR_CLASSES; class ++)
                more[class] = more[class] && coherence_sweep(class, SLICE);
            if (overdue)
                allowed = cpu;
            overdue = false;
        }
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
    /* The driver set its own exit handler earlier, so ours stops the queries before that runs. */
    has_watcher =
        has_watcher || (!atexit(work_stop_polling) && thread_start(watcher, "pinshim-watch"));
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
