#include "shim/gpu/timeline.h"

#include "os/lifecycle.h"
#include "os/lock.h"

#include <stdlib.h>

enum {
    BUCKETS = 61
};

NOT_INHERITED struct timelines timelines;
NOT_INHERITED static struct {
    LIST_HEAD(timeline_list, timeline)
    open, spare;                           /* a spare one keeps its mark, for the same context */
    struct timeline_list buckets[BUCKETS]; /* the open ones again, by their stream's handle */
    unsigned kernels, kernel_holders; /* threads within a kernel's bracket, and waiting for none */
} state;
/* One call can launch on several streams, and must not wait within its own bracket. */
static THREAD_LOCAL unsigned own_kernels;

static bool covers(struct stream_id id, const struct timeline *timeline)
{
    if (id.handle)
        return stream_same(id, timeline->id) && !timeline->stream_is_gone;
    return !id.context || id.context == timeline->id.context;
}

/* The open timelines that a stream may have; with no handle, all of them. */
static struct timeline_list *list_for(CUstream handle)
{
    return handle ? &state.buckets[(uintptr_t)handle % BUCKETS] : &state.open;
}

static struct timeline *next_for(CUstream handle, const struct timeline *timeline)
{
    return handle ? LIST_NEXT(timeline, bucket_link) : LIST_NEXT(timeline, link);
}

static struct timeline *find(struct stream_id id, const void *owner)
{
    struct timeline *timeline;

    LIST_FOREACH (timeline, list_for(id.handle), bucket_link)
        if (timeline->owner == owner && covers(id, timeline))
            break;
    return timeline;
}

static struct timeline *find_or_open(struct stream_id id, const void *owner)
{
    struct timeline *timeline = find(id, owner);

    if (timeline)
        return timeline;
    LIST_FOREACH (timeline, &state.spare, link)
        if (!timeline->mark || timeline->id.context == id.context)
            break;
    if (timeline)
        LIST_REMOVE(timeline, link);
    else if (!(timeline = calloc(1, sizeof *timeline)))
        return NULL;
    *timeline = (struct timeline){.id = id, .owner = owner, .mark = timeline->mark};
    LIST_INSERT_HEAD(&state.open, timeline, link);
    LIST_INSERT_HEAD(list_for(id.handle), timeline, bucket_link);
    return timeline;
}

/* Follows any change of tickets or counts, and may close the timeline. */
static void review(struct timeline *timeline)
{
    bool busy = timeline->submitters || timeline->passed < timeline->queued;

    if (busy != timeline->busy)
        timelines.busy += busy ? 1 : -1;
    timeline->busy = busy;
    if (busy || timeline->examiners || timeline->captures)
        return;
    for (struct on_drained *action; (action = LIST_FIRST(&timeline->on_drained));) {
        LIST_REMOVE(action, link);
        action->run(action);
    }
    LIST_REMOVE(timeline, bucket_link);
    LIST_REMOVE(timeline, link);
    LIST_INSERT_HEAD(&state.spare, timeline, link);
}

static void count_kernel_out(bool is_kernel)
{
    own_kernels -= is_kernel;
    if (is_kernel && !--state.kernels && state.kernel_holders)
        lock_notify(LOCK_TIMELINES);
}

static struct timeline *enter(struct stream_id id, const void *owner, bool is_kernel)
{
    HOLD(LOCK_TIMELINES);
    while (is_kernel && state.kernel_holders && !own_kernels)
        lock_wait(LOCK_TIMELINES);
    state.kernels += is_kernel;
    own_kernels += is_kernel;

    struct timeline *timeline = find(id, owner);
    /* Only a stream's first work has to ask the driver for its context. */
    if (!timeline && !id.context) {
        lock_drop(LOCK_TIMELINES);
        id = stream_identify(id.handle);
        lock_take(LOCK_TIMELINES);
    }
    if (timeline || (timeline = find_or_open(id, owner))) {
        timeline->submitters++;
        review(timeline);
    } else {
        count_kernel_out(is_kernel);
    }
    return timeline;
}

struct timeline *timeline_begin(CUstream stream, bool is_kernel)
{
    return enter(stream_name(stream), NULL, is_kernel);
}

static void give_ticket(struct timeline *timeline, bool may_mark)
{
    timeline->queued = ++timelines.clock;
    if (may_mark && (timeline->id.thread || timelines.captures)) {
        lock_drop(LOCK_TIMELINES);
        timeline_mark(timeline, timeline->id.handle, timeline->queued);
        lock_take(LOCK_TIMELINES);
    }
}

void timeline_ticket(struct timeline *timeline)
{
    HOLD(LOCK_TIMELINES);
    give_ticket(timeline, true);
}

void timeline_end(struct timeline *timeline, bool is_kernel, enum work_outcome outcome)
{
    HOLD(LOCK_TIMELINES);

    /* A refused call may have named no real stream, which must never be asked about. */
    if (outcome != WORK_REFUSED)
        give_ticket(timeline, outcome == WORK_QUEUED);
    timeline->submitters--;
    review(timeline);
    count_kernel_out(is_kernel);
}

void timeline_hold_kernels(void)
{
    HOLD(LOCK_TIMELINES);

    state.kernel_holders++;
    while (state.kernels)
        lock_wait(LOCK_TIMELINES);
}

void timeline_release_kernels(void)
{
    HOLD(LOCK_TIMELINES);

    state.kernel_holders--;
    lock_notify(LOCK_TIMELINES);
}

bool timeline_mark(struct timeline *timeline, CUstream stream, uint64_t ticket)
{
    CUevent made, none = NULL;
    ENTER(scope, timeline->id.context);

    if (!scope.failure && !timeline->mark && !DRIVER(EventCreate, &made, CU_EVENT_DISABLE_TIMING) &&
        !atomic_compare_exchange_strong(&timeline->mark, &none, made))
        DRIVER_UNDO(EventDestroy, made);
    if (scope.failure || !timeline->mark || DRIVER(EventRecord, timeline->mark, stream))
        return false;

    HOLD(LOCK_TIMELINES);
    timeline->marked = max_size(timeline->marked, ticket);
    timeline->queued = max_size(timeline->queued, ticket);
    return true;
}

/* A branch has only the tickets that its mark follows. */
bool timeline_branch(const struct timeline *timeline, const void *owner)
{
    struct timeline *branch = enter(timeline->id, owner, false);
    bool marked = branch && timeline_mark(branch, branch->id.handle, ++timelines.clock);

    if (branch)
        timeline_end(branch, false, WORK_REFUSED);
    return marked;
}

void timeline_defer(struct timeline *timeline, struct on_drained *action)
{
    HOLD(LOCK_TIMELINES);

    LIST_INSERT_HEAD(&timeline->on_drained, action, link);
}

bool timeline_capture(CUstream stream, bool begins)
{
    struct stream_id id =
        begins && !stream_is_capturing(stream) ? stream_identify(stream) : stream_name(stream);
    HOLD(LOCK_TIMELINES);
    struct timeline *timeline = find_or_open(id, NULL);

    if (!timeline)
        return false;
    if (begins || timeline->captures) {
        timeline->captures += begins ? 1 : -1;
        timelines.captures += begins ? 1 : -1;
    }
    review(timeline);
    return true;
}

static void pass(struct timeline *timeline, uint64_t ticket)
{
    if (ticket > timeline->passed) {
        timeline->passed = ticket;
        timelines.progress++;
    }
    review(timeline);
}

void timeline_pass(struct timeline *timeline, uint64_t ticket)
{
    HOLD(LOCK_TIMELINES);

    pass(timeline, ticket);
}

void timeline_passed(struct stream_id covered, uint64_t ticket, bool is_gone)
{
    HOLD(LOCK_TIMELINES);

    for (struct timeline *timeline = LIST_FIRST(list_for(covered.handle)), *next; timeline;
         timeline = next) {
        next = next_for(covered.handle, timeline);
        if (!covers(covered, timeline))
            continue;
        if (is_gone) {
            timeline->stream_is_gone = true;
            timelines.captures -= timeline->captures;
            timeline->captures = 0;
        }
        /* A context takes its events along. */
        if (is_gone && !covered.handle)
            timeline->mark = NULL;
        pass(timeline, ticket);
    }
}

static CUevent take_spare_mark(CUcontext context)
{
    struct timeline *timeline;
    HOLD(LOCK_TIMELINES);

    LIST_FOREACH (timeline, &state.spare, link)
        if (timeline->mark && covers((struct stream_id){.context = context}, timeline))
            return atomic_exchange(&timeline->mark, NULL);
    return NULL;
}

void timeline_trim(CUcontext context)
{
    for (CUevent mark; (mark = take_spare_mark(context));)
        DRIVER_UNDO(EventDestroy, mark);
}

void timeline_context_ended(CUcontext context)
{
    timeline_passed((struct stream_id){.context = context}, timelines.clock, true);
    while (take_spare_mark(context))
        continue;
}

bool timeline_is_busy(struct stream_id id)
{
    HOLD(LOCK_TIMELINES);
    const struct timeline *timeline = find(id, NULL);

    return timeline && timeline->busy;
}

const struct timeline *timeline_any(timeline_test_fn *test, const void *data)
{
    const struct timeline *timeline;

    HOLD(LOCK_TIMELINES);
    LIST_FOREACH (timeline, &state.open, link)
        if (timeline->busy && !timeline->owner && test(timeline, data))
            break;
    return timeline;
}

static CUresult examine_among(CUstream stream, const void *owner, examine_fn *examine, void *data)
{
    CUresult outcome = CUDA_SUCCESS;

    HOLD(LOCK_TIMELINES);
    for (struct timeline *timeline = LIST_FIRST(list_for(stream)), *next; timeline;
         timeline = next) {
        if (timeline->passed < timeline->queued && (!owner || timeline->owner == owner) &&
            (!stream || timeline->id.handle == stream)) {
            timeline->examiners++;
            lock_drop(LOCK_TIMELINES);
            CUresult result = examine(timeline, data);
            outcome = outcome ? outcome : result;
            lock_take(LOCK_TIMELINES);
            timeline->examiners--;
        }
        next = next_for(stream, timeline);
        review(timeline);
    }
    return outcome;
}

CUresult timeline_examine(const void *owner, examine_fn *examine, void *data)
{
    return examine_among(NULL, owner, examine, data);
}

void timeline_examine_stream(CUstream stream, examine_fn *examine, void *data)
{
    examine_among(stream, NULL, examine, data);
}
