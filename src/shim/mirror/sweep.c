#include "shim/mirror/sweep.h"

#include "os/lifecycle.h"
#include "os/lock.h"
#include "os/thread_start.h"
#include "report/report.h"
#include "shim/gpu/poll.h"
#include "shim/mirror/coherence.h"
#include "util/log.h"
#include "util/size.h"

enum {
    TICK_NS = 2000000,
    BURST = 16,        /* pieces of work within one tick */
    LONGEST_TICK = 4,  /* in plain ticks, during a burst */
    LINGER_TICKS = 25, /* so that a loop of launches never has to wake anybody */
    CORE_SHARE = 16,   /* one part in this, so that with waking and querying it is under a tenth */
};
#define SMALL_BUDGET (96 * KIB)
#define SLICE (128 * KIB)

NOT_INHERITED static struct {
    bool has_sweeper, has_watcher;
    atomic_int sleepers;
} state;

static void count_exchange(void)
{
    report_count(COUNT_unordered_exchanges, 1);
    LOG_ONCE(LOG_WARN, "mirrored memory changed while a kernel was running. If the kernel and the "
                       "host signal each other there, a flag can show before its data: wait with a "
                       "CUDA call, or use whole pages of a private buffer");
}

/* A thread that keeps queueing work is not polling, and a sweep or a query would only delay it. */
static void sleep_a_tick(void)
{
    for (int tick = 0; tick < LONGEST_TICK; tick++) {
        uint64_t clock = timelines.clock;
        nanosleep(&(struct timespec){.tv_nsec = TICK_NS}, NULL);
        if (timelines.clock - clock < BURST)
            break;
    }
}

/* Returns at the next tick that has something to do. */
static void await_tick(void)
{
    for (unsigned idle = 0;; idle++) {
        sleep_a_tick();
        if (coherence.in_gpu_use)
            return;
        if (idle < LINGER_TICKS)
            continue;

        HOLD(LOCK_SWEEP);
        state.sleepers++;
        if (!coherence.in_gpu_use)
            lock_wait(LOCK_SWEEP);
        state.sleepers--;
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
static bool sweep_once(int64_t *credit, struct sweep_outcome *outcome)
{
    int64_t start = cpu_time();

    coherence_sweep(SMALL_MIRRORS, SMALL_BUDGET, outcome);
    bool backlog = outcome->more;
    if (!backlog)
        start = cpu_time();
    for (bool more = *credit > 0; more; more = outcome->more && cpu_time() - start < *credit)
        coherence_sweep(LARGE_MIRRORS, SLICE, outcome);
    *credit -= cpu_time() - start;
    return backlog;
}

static void *sweeper(void *unused)
{
    const int64_t most_credit = TICK_NS / CORE_SHARE;
    int64_t credit = 0;
    bool backlog = false;

    for (uint64_t last = nanoseconds(), now;; last = now) {
        struct sweep_outcome outcome = {0};

        await_tick();
        now = nanoseconds();
        credit += (int64_t)(now - last) / CORE_SHARE;
        credit = credit < most_credit ? credit : most_credit;
        if (backlog && credit <= 0)
            continue;

        backlog = sweep_once(&credit, &outcome);
        if (outcome.pushed && outcome.pulled)
            count_exchange();
    }
    return unused;
}

static void *watcher(void *unused)
{
    for (;;) {
        await_tick();

        poll_timelines();
        report_refresh();
        nanosleep(&(struct timespec){.tv_nsec = TICK_NS}, NULL);
    }
    return unused;
}

bool sweep_start(void)
{
    HOLD(LOCK_SWEEP);

    if (!state.has_watcher)
        lifecycle_expect_exit();
    state.has_sweeper = state.has_sweeper || thread_start(sweeper, "pinshim-sweep");
    state.has_watcher = state.has_watcher || thread_start(watcher, "pinshim-watch");
    return state.has_sweeper && state.has_watcher;
}

void sweep_wake(void)
{
    if (!state.sleepers || !coherence.in_gpu_use || !lock_take_unless_stranded(LOCK_SWEEP))
        return;
    lock_notify(LOCK_SWEEP);
    lock_drop(LOCK_SWEEP);
}
