#include "shim/gpu/poll.h"

#include "os/lifecycle.h"
#include "os/lock.h"
#include "shim/gpu/context_loan.h"

#include <unistd.h>

enum {
    CROWD = 32,

    NAP_MICROSECONDS = 100,
    EXIT_PATIENCE_NS = 200000000
};

NOT_INHERITED static atomic_bool stopped;
NOT_INHERITED static atomic_uint left_by_last_poll;

static bool can_be_named(const struct timeline *timeline)
{
    return !timeline->stream_is_gone && stream_is_reachable(timeline->id) &&
           !stream_is_capturing(timeline->id.handle);
}

/* An error passes nothing: only the end of its context says that no more of a stream will run. */
static CUresult check(struct timeline *timeline, uint64_t ticket, bool wait)
{
    CUstream stream = timeline->id.handle;
    CUresult result = CUDA_ERROR_OUT_OF_MEMORY; /* if it has no mark, and cannot be asked */
    LOAN(loan);

    bool borrowed = context_borrow(&loan, timeline->id.context);
    if (ticket <= timeline->passed)
        return CUDA_SUCCESS;
    if (!borrowed)
        return CUDA_ERROR_NOT_READY;

    ENTER(scope, timeline->id.context);
    if (scope.failure)
        return scope.failure;
    if (ticket <= timeline->marked)
        result =
            wait ? DRIVER(EventSynchronize, timeline->mark) : DRIVER(EventQuery, timeline->mark);
    else if ((wait || !timelines.captures) && can_be_named(timeline))
        result = wait ? DRIVER(StreamSynchronize, stream) : DRIVER(StreamQuery, stream);
    else if (wait && !timelines.captures)
        result = DRIVER(CtxSynchronize);
    if (!result)
        timeline_pass(timeline, ticket);
    return result;
}

static CUresult query(struct timeline *timeline, void *may_run)
{
    CUresult result = check(timeline, timeline->queued, false);

    *(bool *)may_run |= result < CUDA_ERROR_ILLEGAL_ADDRESS;
    return result;
}

bool poll_finds_only_faults(void)
{
    bool may_run = false;

    if (!timelines.busy || stopped || !lock_take_within(LOCK_POLLING, 0))
        return false;

    bool faulted = !stopped && timeline_examine(NULL, query, &may_run) && !may_run;
    lock_drop(LOCK_POLLING);
    return faulted;
}

void poll_if_crowded(void)
{
    if (timelines.busy < CROWD + 2 * left_by_last_poll)
        return;
    poll_timelines();
    left_by_last_poll = timelines.busy;
}

/*
 * An event in the legacy stream would make every blocking stream wait for every other. One in a
 * fresh blocking stream follows the same work, and holds up nobody.
 */
static CUresult mark_late(struct timeline *timeline, void *unused)
{
    CUstream stream = timeline->id.handle;
    uint64_t ticket = timeline->queued;
    bool is_legacy = stream == CU_STREAM_LEGACY;

    (void)unused;
    /* A thread that is still within its call on its own stream is about to mark it. */
    if ((timeline->id.thread && timeline->submitters) || timeline->marked >= ticket)
        return CUDA_SUCCESS;

    ENTER(scope, timeline->id.context);
    if (scope.failure || !can_be_named(timeline) || (is_legacy && DRIVER(StreamCreate, &stream, 0)))
        return CUDA_ERROR_OUT_OF_MEMORY;

    bool marked = timeline_mark(timeline, stream, ticket);
    if (is_legacy)
        DRIVER_UNDO(StreamDestroy, stream);
    return marked ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

struct drain {
    CUcontext context;
    enum drained drained;
};

/*
 * Another context's mark is polled, since a release of that context has to wait for the loan. But
 * not once it has moved on: in a stream that is kept busy, the latest is never reached.
 */
static CUresult await(struct timeline *timeline, uint64_t ticket, const struct drain *drain)
{
    bool is_own = timeline->id.context == (drain ? drain->context : context_current());
    CUresult result;

    if (!is_own && drain && drain->drained == ITS_CONTEXT)
        return CUDA_SUCCESS;
    while ((result = check(timeline, ticket, is_own || ticket != timeline->marked)) ==
           CUDA_ERROR_NOT_READY)
        usleep(NAP_MICROSECONDS);
    /* A fault in another context than the caller's is that one's own business. */
    return is_own || !drain ? result : CUDA_SUCCESS;
}

static CUresult await_mark(struct timeline *timeline, void *drain)
{
    return await(timeline, timeline->marked, drain);
}

static CUresult mark_or_await(struct timeline *timeline, void *drain)
{
    return mark_late(timeline, NULL) ? await(timeline, timeline->queued, drain) : CUDA_SUCCESS;
}

CUresult poll_await(const void *owner)
{
    return timeline_examine(owner, await_mark, NULL);
}

/*
 * Synchronizing a stream or a context invalidates a capture that another thread has just begun, and
 * captures cannot be kept waiting for a kernel. So the tickets are awaited by their marks. Only
 * then is the context synchronized, for work that came by no hook.
 */
CUresult poll_drain(CUcontext context, enum drained drained)
{
    struct drain drain = {context, drained};

    lock_take(LOCK_POLLING);
    CUresult unmarked = timeline_examine(NULL, mark_or_await, &drain);
    lock_drop(LOCK_POLLING);

    CUresult result = timeline_examine(NULL, await_mark, &drain);
    HOLD(LOCK_POLLING);
    if (unmarked || result || timelines.captures || timelines.busy)
        return unmarked ? unmarked : result;

    ENTER(scope, context);
    return scope.failure ? scope.failure : DRIVER(CtxSynchronize);
}

void poll_stream_ending(CUstream stream)
{
    if (!timelines.busy)
        return;
    /* No wait of the program's will pass a destroyed stream's tickets, so they could pile up. */
    poll_if_crowded();
    HOLD(LOCK_POLLING);
    timeline_examine_stream(stream, mark_late, NULL);
    timeline_passed(stream_name(stream), 0, true);
}

bool poll_capture_beginning(CUstream stream)
{
    HOLD(LOCK_POLLING);

    if (!timeline_capture(stream, true))
        return false;
    timeline_examine(NULL, mark_late, NULL);
    return true;
}

/* The wait is bounded, since this thread may itself have been polling when a signal came. */
void poll_stop(void)
{
    stopped = true;
    if (lock_take_within(LOCK_POLLING, EXIT_PATIENCE_NS))
        lock_drop(LOCK_POLLING);
}
