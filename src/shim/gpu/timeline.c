#include "shim/gpu/timeline.h"

#include "os/lifecycle.h"
#include "os/lock.h"

#include <stdlib.h>

NOT_INHERITED struct timelines timelines;
NOT_INHERITED static struct {
    LIST_HEAD(, timeline) open, spare; /* a spare one keeps its mark, for the same context */
    unsigned kernels, kernel_holders;  /* threads within a kernel's bracket, and waiting for none */
} state;
/* One call can launch on several streams, and must not wait within its own bracket. */
static THREAD_LOCAL unsigned own_kernels;

static bool covers(struct stream_id id, const struct timeline *timeline)
{
    if (id.handle)
        return stream_same(id, timeline->id) && !timeline->stream_is_gone;
    return !id.context || id.context == timeline->id.context;
}

static struct timeline *find_or_open(struct stream_id id, const void *owner)
{
    struct timeline *timeline;

    LIST_FOREACH (timeline, &state.open, link)
        if (timeline->owner == owner && covers(id, timeline))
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
    return timeline;
}

void timeline_run_on_drained(struct timeline *timeline)
{
    for (struct on_drained *action; (action = LIST_FIRST(&timeline->on_drained));) {
        LIST_REMOVE(action, link);
        action->run(action);
    }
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
    timeline_run_on_drained(timeline);
    LIST_REMOVE(timeline, link);
    LIST_INSERT_HEAD(&state.spare, timeline, link);
}

static struct timeline *enter(struct stream_id id, const void *owner, bool is_kernel)
{
    HOLD(LOCK_TIMELINES);

    while (is_kernel && state.kernel_holders && !own_kernels)
        lock_wait(LOCK_TIMELINES);

    struct timeline *timeline = find_or_open(id, owner);
    if (timeline) {
        timeline->submitters++;
        state.kernels += is_kernel;
        own_kernels += is_kernel;
        review(timeline);
    }
    return timeline;
}

struct timeline *timeline_begin(CUstream stream, bool is_kernel)
{
    return enter(stream_identify(stream), NULL, is_kernel);
}

static void give_ticket(struct timeline *timeline)
{
    timeline->queued = ++timelines.clock;
    if (timeline->id.thread || timelines.captures) {
        lock_drop(LOCK_TIMELINES);
        if (!stream_is_capturing(timeline->id.handle))
            timeline_mark(timeline, timeline->id.handle, timeline->queued);
        lock_take(LOCK_TIMELINES);
    }
}

void timeline_ticket(struct timeline *timeline)
{
    HOLD(LOCK_TIMELINES);

    give_ticket(timeline);
}

void timeline_end(struct timeline *timeline, bool is_kernel, bool queued)
{
    HOLD(LOCK_TIMELINES);

    /* A refused call may have named no real stream, which must never be asked about. */
    if (queued)
        give_ticket(timeline);
    timeline->submitters--;
    review(timeline);
    own_kernels -= is_kernel;
    if (is_kernel && !--state.kernels && state.kernel_holders)
        lock_notify(LOCK_TIMELINES);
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
        timeline_end(branch, false, false);
    return marked;
}

void timeline_defer(struct timeline *timeline, struct on_drained *action)
{
    HOLD(LOCK_TIMELINES);

    LIST_INSERT_HEAD(&timeline->on_drained, action, link);
}

bool timeline_capture(CUstream stream, bool begins)
{
    struct stream_id id = begins ? stream_identify(stream) : stream_name(stream);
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

    for (struct timeline *timeline = LIST_FIRST(&state.open), *next; timeline; timeline = next) {
        next = LIST_NEXT(timeline, link);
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

bool timeline_any(bool (*test)(const struct timeline *timeline))
{
    const struct timeline *timeline;
    HOLD(LOCK_TIMELINES);

    LIST_FOREACH (timeline, &state.open, link)
        if (timeline->busy && !timeline->owner && test(timeline))
            return true;
    return false;
}

uint64_t timeline_longest_running(void)
{
    const struct timeline *timeline;
    uint64_t oldest = 0;
    HOLD(LOCK_TIMELINES);

    LIST_FOREACH (timeline, &state.open, link)
        if (!timeline->owner && timeline->passed < timeline->queued &&
            (!oldest || timeline->queued < oldest))
            oldest = timeline->queued;
    return oldest;
}

CUresult timeline_examine(const void *owner, examine_fn *examine, void *data)
{
    CUresult outcome = CUDA_SUCCESS;
    HOLD(LOCK_TIMELINES);

    for (struct timeline *timeline = LIST_FIRST(&state.open), *next; timeline; timeline = next) {
        if (timeline->passed < timeline->queued && (!owner || timeline->owner == owner)) {
            timeline->examiners++;
            lock_drop(LOCK_TIMELINES);
            CUresult result = examine(timeline, data);
            outcome = outcome ? outcome : result;
            lock_take(LOCK_TIMELINES);
            timeline->examiners--;
        }
        next = LIST_NEXT(timeline, link);
        review(timeline);
    }
    return outcome;
}
