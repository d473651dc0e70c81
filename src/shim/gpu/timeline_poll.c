/* Asks the driver about the timelines, or waits for them, in ways that leave a capture valid. */
#include "os/lifecycle.h"
#include "os/lock.h"
#include "shim/gpu/capture.h"
#include "shim/gpu/timeline_parts.h"

enum {
    CROWD = 32,
    EXIT_PATIENCE_NS = 200000000
};

NOT_INHERITED static atomic_bool polling_stopped;
NOT_INHERITED static atomic_uint left_by_last_poll;

/* What a timeline was at one moment, for driver calls that are made without the lock. */
struct snapshot {
    struct timeline *timeline;
    struct stream_id id;
    uint64_t queued;  /* the last ticket of a call that may have returned */
    struct mark mark; /* the one that was asked for; with no event if there is none */
};

static struct snapshot snapshot_of(struct timeline *timeline, const void *owner)
{
    const struct mark *mark = mark_find(timeline, owner ? owner : timeline);

    struct snapshot snapshot = {timeline, timeline->id, timeline->queued,
                                mark ? *mark : (struct mark){.event = NULL}};

    /* Another thread is still within its call, between the ticket and its mark. */
    if (!owner && timeline->submitters && timeline->id.thread && !stream_is_reachable(timeline->id))
        snapshot.queued = snapshot.mark.ticket;
    return snapshot;
}

/* Examines each timeline with unfinished work, and its mark of that owner or else its own. */
static CUresult examine_all(CUresult (*examine)(const struct snapshot *, void *), const void *owner,
                            void *data)
{
    CUresult outcome = CUDA_SUCCESS;
    HOLD(LOCK_TIMELINES);

    for (struct timeline *timeline = timeline_first(), *next; timeline; timeline = next) {
        if (timeline->passed < timeline->queued) {
            struct snapshot snapshot = snapshot_of(timeline, owner);
            timeline->examiners++;
            lock_drop(LOCK_TIMELINES);
            CUresult result = examine(&snapshot, data);
            outcome = outcome ? outcome : result;
            lock_take(LOCK_TIMELINES);
            timeline->examiners--;
        }
        next = LIST_NEXT(timeline, link);
        timeline_review(timeline);
    }
    return outcome;
}

static bool is_fully_marked(const struct snapshot *snapshot)
{
    return snapshot->mark.ticket >= snapshot->queued;
}

/* An error passes nothing: only the end of its context says that no more of a stream will run. */
static CUresult check(const struct snapshot *snapshot, void *wait)
{
    CUstream stream = snapshot->id.handle;
    CUevent event = snapshot->mark.event;
    struct context_scope scope;

    if (!snapshot->queued)
        return CUDA_SUCCESS;

    CUresult result = context_enter(snapshot->id.context, &scope);
    if (!result && is_fully_marked(snapshot))
        result = wait ? DRIVER(EventSynchronize, event) : DRIVER(EventQuery, event);
    else if (!result && stream_is_reachable(snapshot->id) &&
             (wait ? !stream_is_capturing(stream) : !capture_any()))
        result = wait ? DRIVER(StreamSynchronize, stream) : DRIVER(StreamQuery, stream);
    else if (!result)
        result = CUDA_ERROR_OUT_OF_MEMORY; /* which is why it has no mark */
    context_leave(&scope);

    HOLD(LOCK_TIMELINES);
    if (!result)
        timeline_pass(snapshot->timeline, snapshot->queued);
    return result;
}

void timeline_poll(void)
{
    if (!timeline_any_busy() || polling_stopped || !lock_take_within(LOCK_POLLING, 0))
        return;
    if (!polling_stopped)
        examine_all(check, NULL, NULL);
    lock_drop(LOCK_POLLING);
}

void timeline_poll_if_crowded(void)
{
    if (timeline_busy_count() < CROWD + 2 * left_by_last_poll)
        return;
    timeline_poll();
    left_by_last_poll = timeline_busy_count();
}

static CUresult await_mark(const struct snapshot *snapshot, void *unused)
{
    struct context_scope scope;

    (void)unused;
    if (!snapshot->mark.event)
        return CUDA_SUCCESS;
    context_enter(NULL, &scope);
    CUresult result = DRIVER(EventSynchronize, snapshot->mark.event);
    context_leave(&scope);
    return result;
}

CUresult timeline_await_mark(struct timeline *timeline, const void *owner)
{
    if (!timeline)
        return examine_all(await_mark, owner, NULL);

    lock_take(LOCK_TIMELINES);
    struct snapshot snapshot = snapshot_of(timeline, owner);
    lock_drop(LOCK_TIMELINES);
    return await_mark(&snapshot, NULL);
}

/*
 * An event in the legacy stream would make every blocking stream wait for every other. One in a
 * fresh blocking stream follows the same work, and holds up nobody.
 */
static bool mark_legacy(struct timeline *timeline)
{
    struct context_scope scope;
    CUstream follower;
    bool marked = false;

    if (!context_enter(timeline->id.context, &scope) && !DRIVER(StreamCreate, &follower, 0)) {
        marked = mark_in(follower, timeline, timeline);
        DRIVER_UNDO(StreamDestroy, follower);
    }
    context_leave(&scope);
    return marked;
}

static CUresult mark_late(const struct snapshot *snapshot, void *only)
{
    CUstream stream = snapshot->id.handle;

    if ((only && stream != only) || is_fully_marked(snapshot))
        return CUDA_SUCCESS;

    bool marked =
        stream_is_reachable(snapshot->id) && !stream_is_capturing(stream) &&
        (stream == CU_STREAM_LEGACY ? mark_legacy(snapshot->timeline)
                                    : mark_in(stream, snapshot->timeline, snapshot->timeline));
    return marked ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

struct drain {
    CUcontext context;
    bool all_marked; /* so what no mark covers was queued after the drain began */
};

/* Another context's fault is its own business. */
static CUresult await_earlier_work(const struct snapshot *snapshot, void *data)
{
    struct drain *drain = data;
    struct snapshot earlier = *snapshot;

    if (drain->all_marked)
        earlier.queued = snapshot->mark.ticket;

    CUresult result = check(&earlier, drain);
    return snapshot->id.context == drain->context ? result : CUDA_SUCCESS;
}

/*
 * Synchronizing a stream or a context invalidates a capture that another thread has just begun, and
 * captures cannot be kept waiting for a kernel. So the tickets are awaited by their marks. Only
 * then is the context synchronized, for work that came by no hook.
 */
CUresult timeline_drain(CUcontext context)
{
    struct context_scope scope;

    lock_take(LOCK_POLLING);
    struct drain drain = {context, !examine_all(mark_late, NULL, NULL)};
    lock_drop(LOCK_POLLING);

    CUresult result = examine_all(await_earlier_work, NULL, &drain);
    HOLD(LOCK_POLLING);
    if (result || capture_any() || timeline_any_busy())
        return result;
    if (!(result = context_enter(context, &scope)))
        result = DRIVER(CtxSynchronize);
    context_leave(&scope);
    return result;
}

void timeline_stream_ending(CUstream stream)
{
    if (!timeline_any_busy())
        return;
    /* Or the timelines of destroyed streams would pile up. */
    timeline_poll();

    HOLD(LOCK_POLLING);
    examine_all(mark_late, NULL, stream);

    HOLD(LOCK_TIMELINES);
    struct timeline *timeline = timeline_find((struct stream_id){.handle = stream});
    if (timeline)
        timeline->id.handle = NULL;
}

bool timeline_capture_beginning(struct stream_id id)
{
    HOLD(LOCK_POLLING);

    if (!capture_beginning(id))
        return false;
    examine_all(mark_late, NULL, NULL);
    return true;
}

/* The wait is bounded, since this thread may itself have been polling when a signal came. */
void timeline_stop_polling(void)
{
    polling_stopped = true;
    if (lock_take_within(LOCK_POLLING, EXIT_PATIENCE_NS))
        lock_drop(LOCK_POLLING);
}
