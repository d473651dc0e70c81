#include "shim/mirror/comparers.h"

#include "os/fault.h"
#include "os/lifecycle.h"
#include "os/lock.h"
#include "os/thread_start.h"
#include "report/report.h"
#include "util/size.h"

#include <sched.h>
#include <unistd.h>

enum {
    MOST_HELPERS = 3
};
#define SLICE (256 * KIB)
#define SMALLEST_SHARED (2 * MIB)

NOT_INHERITED static struct {
    bool started;
    struct twin_pass *pass;
    size_t taken;     /* up to this offset */
    unsigned working; /* threads within a slice */
    bool faulted;
} state;

static bool has_slices(void)
{
    return state.pass && state.taken < state.pass->to;
}

/* Slices end on a line, so that no word is read in two parts. Drops the lock meanwhile. */
static void compare_slice(void)
{
    struct twin_pass *pass = state.pass;
    uintptr_t host = pass->sides->host;
    size_t to = min_size(round_down(host + state.taken + SLICE, TWIN_LINE) - host, pass->to);
    struct twin_pass slice = {.way = pass->way,
                              .sides = pass->sides,
                              .from = state.taken,
                              .to = to,
                              .flags = pass->flags};
    struct fault fault;

    state.taken = to;
    state.working++;
    lock_drop(LOCK_COMPARERS);
    bool finished = fault_try(twin_carry, &slice, &fault);
    lock_take(LOCK_COMPARERS);
    state.faulted |= !finished;
    pass->changed |= slice.changed;
    pass->pinned_read += slice.pinned_read;
    pass->pinned_written += slice.pinned_written;
    if (!--state.working && !has_slices())
        lock_notify(LOCK_COMPARERS);
}

static void *helper(void *unused)
{
    report_own_thread();
    HOLD(LOCK_COMPARERS);

    for (;;) {
        while (!has_slices())
            lock_wait(LOCK_COMPARERS);

        uint64_t started = nanoseconds();
        while (has_slices())
            compare_slice();
        report_comparing(nanoseconds() - started);
        report_own_thread();
    }
    return unused;
}

bool comparers_share(struct twin_pass *pass)
{
    /* A real-time thread must not wait for ours, which any other thread can keep from running. */
    if (pass->to - pass->from < SMALLEST_SHARED || sched_getscheduler(0) != SCHED_OTHER)
        return false;

    HOLD(LOCK_COMPARERS);
    if (state.pass)
        return false;
    if (!state.started) {
        size_t helpers = min_size((size_t)sysconf(_SC_NPROCESSORS_ONLN) - 1, MOST_HELPERS);
        for (size_t i = 0; i < helpers; i++)
            thread_start(helper, "pinshim-compare");
        state.started = true;
    }
    state.pass = pass;
    state.taken = pass->from;
    state.faulted = false;
    lock_notify(LOCK_COMPARERS);
    while (has_slices())
        compare_slice();
    while (state.working)
        lock_wait(LOCK_COMPARERS);
    state.pass = NULL;
    return !state.faulted;
}
