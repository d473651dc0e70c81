#include "shim/mirror/sweep.h"

#include "os/lifecycle.h"
#include "os/lock.h"
#include "os/thread_start.h"
#include "report/report.h"
#include "shim/gpu/poll.h"
#include "shim/mirror/coherence.h"
#include "util/log.h"

#include <semaphore.h>

enum {
    /* The tick doubles from the first to the longest, which a 30 Hz loop on a battery can afford.
     */
    FIRST_TICK_NS = 2000000,
    LONGEST_TICK_NS = 8000000,
    /* While a kernel's notices come this close together, the host is taken to be polling. */
    NOTICE_GAP_NS = 20000000,
    POLLED_TICK_NS = 20000,
    /* Each class of mirrors gets one part in so many of a core. */
    CORE_SHARE = 16,
    POLLED_CORE_SHARE = 3,
    WATCH_NS = 50000000,
};

NOT_INHERITED static struct {
    bool has_sweeper, has_watcher;
    sem_t watch_is_due;
    atomic_bool asleep;
    _Atomic uint64_t faulted_at; /* the clock, when all that was unfinished had met a fault */
} state;

/* Before the first ticket the clock is 0 too, though a call may be queuing work. */
static bool is_at_rest(uint64_t clock)
{
    return !timelines.busy || (clock && state.faulted_at == clock);
}

struct pace {
    uint64_t tick;
    uint64_t due[MIRROR_CLASSES], longest_rest;
    uint64_t settled_at[MIRROR_CLASSES]; /* the clock, at a sweep that began with the GPU at rest */
    uint64_t notice_at, polled_until, watched_at;
    unsigned waits;
};

static void *watcher(void *unused)
{
    for (;;) {
        report_own_thread();
        while (sem_wait(&state.watch_is_due))
            continue;

        uint64_t clock = timelines.clock;
        if (poll_finds_only_faults())
            state.faulted_at = clock;
        report_refresh();
    }
    return unused;
}

static void wake_watcher(struct pace *pace)
{
    int due = 0;

    pace->watched_at = nanoseconds();
    if (!sem_getvalue(&state.watch_is_due, &due) && !due)
        sem_post(&state.watch_is_due);
}

/* A wait that finds changes of its own shows a program that does not poll. */
static void note_notice(struct pace *pace)
{
    uint64_t now = nanoseconds(), gap = NOTICE_GAP_NS + 2 * pace->longest_rest;

    if (now - pace->notice_at < gap && pace->waits == coherence.waits_that_pulled)
        pace->polled_until = now + gap;
    else
        wake_watcher(pace); /* it may be the kernel's last word */
    pace->notice_at = now;
    pace->waits = coherence.waits_that_pulled;
}

static bool is_polled(const struct pace *pace)
{
    return nanoseconds() < pace->polled_until && pace->waits == coherence.waits_that_pulled;
}

static void sweep_class(struct pace *pace, enum mirror_class which)
{
    uint64_t clock = timelines.clock;
    bool at_rest = is_at_rest(clock);
    uint64_t started = nanoseconds_on(CLOCK_THREAD_CPUTIME_ID);
    struct sweep_outcome outcome = coherence_sweep(which);
    uint64_t cost = nanoseconds_on(CLOCK_THREAD_CPUTIME_ID) - started;

    if (outcome.notice)
        note_notice(pace);
    if (outcome.pushed && outcome.pulled) {
        report_count(COUNT_unordered_exchanges, 1);
        LOG_ONCE(LOG_WARN, "a running kernel and the host both changed mirrored memory. Each sees "
                           "the other's writes late, and atomics do not work between them");
    }
    /* A flag among the small mirrors has the large ones compared too, and must not wait long. */
    bool hurries =
        is_polled(pace) || (which == SMALL_MIRRORS && (outcome.pushed || outcome.pulled));
    pace->due[which] = nanoseconds() + cost * ((hurries ? POLLED_CORE_SHARE : CORE_SHARE) - 1);
    if (which == LARGE_MIRRORS)
        pace->longest_rest = cost * CORE_SHARE;
    if (at_rest)
        pace->settled_at[which] = clock;
}

/* Mirrors stay in use after a fault, and while a page that the GPU has written is read-only. */
static bool has_nothing_to_do(const struct pace *pace)
{
    uint64_t clock = timelines.clock;

    return !coherence.in_gpu_use || (pace->settled_at[SMALL_MIRRORS] == clock &&
                                     pace->settled_at[LARGE_MIRRORS] == clock && is_at_rest(clock));
}

/* Not if work was queued during the last tick, so that a loop of launches never has to wake it. */
static void sleep_if_idle(struct pace *pace, uint64_t clock_before)
{
    HOLD(LOCK_SWEEP);
    state.asleep = timelines.clock == clock_before && !is_polled(pace);
    if (state.asleep && has_nothing_to_do(pace)) {
        lock_wait(LOCK_SWEEP);
        pace->tick = FIRST_TICK_NS;
    }
    state.asleep = false;
}

static void *sweeper(void *unused)
{
    struct pace pace = {.tick = FIRST_TICK_NS};

    for (uint64_t clock = timelines.clock;;) {
        report_own_thread();
        sleep_if_idle(&pace, clock);
        clock = timelines.clock;
        nanosleep(
            &(struct timespec){.tv_nsec = is_polled(&pace) ? POLLED_TICK_NS : (long)pace.tick},
            NULL);
        pace.tick = min_size(2 * pace.tick, LONGEST_TICK_NS);
        for (enum mirror_class which = 0; which < MIRROR_CLASSES; which++)
            if (coherence.in_gpu_use && nanoseconds() >= pace.due[which])
                sweep_class(&pace, which);
        if (nanoseconds() - pace.watched_at >= WATCH_NS &&
            (coherence.in_gpu_use || settings()->report_file))
            wake_watcher(&pace);
    }
    return unused;
}

void sweep_start(void)
{
    HOLD(LOCK_SWEEP);
    if (!state.has_sweeper && !state.has_watcher) {
        sem_init(&state.watch_is_due, 0, 0);
        lifecycle_expect_exit();
    }
    state.has_sweeper = state.has_sweeper || thread_start(sweeper, "pinshim-sweep");
    state.has_watcher = state.has_watcher || thread_start(watcher, "pinshim-watch");
}

void sweep_wake(void)
{
    if (!state.asleep || !coherence.in_gpu_use || !lock_take_unless_stranded(LOCK_SWEEP))
        return;
    lock_notify(LOCK_SWEEP);
    lock_drop(LOCK_SWEEP);
}
