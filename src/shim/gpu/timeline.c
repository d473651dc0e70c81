#include "shim/gpu/timeline.h"

#include "os/lifecycle.h"
#include "os/lock.h"
#include "shim/gpu/capture.h"

#include <stdlib.h>

enum {
    EXIT_PATIENCE_NS = 200000000
};

struct mark {
    LIST_ENTRY(mark) link;
    const void *owner;
    CUcontext context;
    CUevent event;
    uint64_t ticket; /* the event follows the work up to this one */
};

NOT_INHERITED static struct {
    LIST_HEAD(, timeline) open, spare;
    LIST_HEAD(, mark) spare_marks;
    _Atomic uint64_t clock, progress;
    atomic_uint busy;
    unsigned kernels, kernel_holders; /* threads within a kernel's bracket, and waiting for none */
    atomic_bool polling_stopped;
} state;

static struct timeline *find(struct stream_id id)
{
    struct timeline *timeline;

    LIST_FOREACH (timeline, &state.open, link)
        if (stream_same(timeline->id, id))
            break;
    return timeline;
}

static struct timeline *open_timeline(struct stream_id id)
{
    struct timeline *timeline = LIST_FIRST(&state.spare);

    if (timeline)
        LIST_REMOVE(timeline, link);
    else if (!(timeline = malloc(sizeof *timeline)))
        return NULL;
    *timeline = (struct timeline){.id = id};
    LIST_INSERT_HEAD(&state.open, timeline, link);
    return timeline;
}

/* Call after any change to a timeline's tickets or counts. It may close the timeline. */
static void review(struct timeline *timeline)
{
    bool busy = timeline->submitters || timeline->passed < timeline->queued;

    if (busy != timeline->busy)
        state.busy += busy ? 1 : -1;
    timeline->busy = busy;
    if (busy || timeline->examiners)
        return;

    for (struct chore *chore; (chore = LIST_FIRST(&timeline->chores));) {
        LIST_REMOVE(chore, link);
        chore->run(chore);
    }
    for (struct mark *mark; (mark = LIST_FIRST(&timeline->marks));) {
        LIST_REMOVE(mark, link);
        LIST_INSERT_HEAD(&state.spare_marks, mark, link);
    }
    LIST_REMOVE(timeline, link);
    LIST_INSERT_HEAD(&state.spare, timeline, link);
}

static void pass(struct timeline *timeline, uint64_t ticket)
{
    if (ticket <= timeline->passed)
        return;
    timeline->passed = ticket;
    state.progress++;
    review(timeline);
}

struct timeline *timeline_begin(CUstream stream, bool is_kernel)
{
    struct stream_id id = stream_identify(stream);
    HOLD(LOCK_TIMELINES);

    while (is_kernel && state.kernel_holders)
        lock_wait(LOCK_TIMELINES);

    struct timeline *timeline = find(id);
    if (timeline || (timeline = open_timeline(id))) {
        timeline->submitters++;
        state.kernels += is_kernel;
        review(timeline);
    }
    return timeline;
}

static struct mark *find_mark(const struct timeline *timeline, const void *owner)
{
    struct mark *mark;

    LIST_FOREACH (mark, &timeline->marks, link)
        if (mark->owner == owner)
            break;
    return mark;
}

static struct mark *take_spare_mark(CUcontext context)
{
    struct mark *mark;
    HOLD(LOCK_TIMELINES);

    LIST_FOREACH (mark, &state.spare_marks, link)
        if (!context || mark->context == context)
            break;
    if (mark)
        LIST_REMOVE(mark, link);
    return mark;
}

/* The timeline's context is current. */
static struct mark *add_mark(struct timeline *timeline, const void *owner)
{
    struct mark *mark = take_spare_mark(timeline->id.context);

    if (!mark && (mark = malloc(sizeof *mark)) &&
        DRIVER(EventCreate, &mark->event, CU_EVENT_DISABLE_TIMING)) {
        free(mark);
        return NULL;
    }
    if (!mark)
        return NULL;
    *mark = (struct mark){.owner = owner, .context = timeline->id.context, .event = mark->event};

    /* Another thread may have added one for the same owner meanwhile. */
    HOLD(LOCK_TIMELINES);
    if (find_mark(timeline, owner))
        LIST_INSERT_HEAD(&state.spare_marks, mark, link);
    else
        LIST_INSERT_HEAD(&timeline->marks, mark, link);
    return find_mark(timeline, owner);
}

/* `stream` is the timeline's own, or one that waits for it. */
static bool mark_in(CUstream stream, struct timeline *timeline, const void *owner)
{
    struct context_scope scope;

    lock_take(LOCK_TIMELINES);
    struct mark *mark = find_mark(timeline, owner);
    uint64_t ticket = timeline->queued;
    lock_drop(LOCK_TIMELINES);

    bool marked = !context_enter(timeline->id.context, &scope) &&
                  (mark || (mark = add_mark(timeline, owner))) &&
                  !DRIVER(EventRecord, mark->event, stream);
    context_leave(&scope);

    HOLD(LOCK_TIMELINES);
    if (marked && mark->ticket < ticket)
        mark->ticket = ticket;
    return marked;
}

bool timeline_mark(struct timeline *timeline, const void *owner)
{
    return mark_in(timeline->id.handle, timeline, owner);
}

void timeline_end(struct timeline *timeline, bool is_kernel, bool queued)
{
    HOLD(LOCK_TIMELINES);

    /* A refused call may have named no real stream, which must never be asked about. */
    if (queued)
        timeline->queued = ++state.clock;
    if (queued && (timeline->id.thread || capture_any())) {
        lock_drop(LOCK_TIMELINES);
        timeline_mark(timeline, timeline);
        lock_take(LOCK_TIMELINES);
    }
    timeline->submitters--;
    review(timeline);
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

void timeline_defer(struct timeline *timeline, struct chore *chore)
{
    HOLD(LOCK_TIMELINES);

    LIST_INSERT_HEAD(&timeline->chores, chore, link);
}

bool timeline_any_busy(void)
{
    return state.busy;
}

bool timeline_any(bool (*test)(const struct timeline *timeline))
{
    const struct timeline *timeline;
    HOLD(LOCK_TIMELINES);

    LIST_FOREACH (timeline, &state.open, link)
        if (test(timeline))
            return true;
    return false;
}

uint64_t timeline_clock(void)
{
    return state.clock;
}

uint64_t timeline_progress(void)
{
    return state.progress;
}

void timeline_stream_passed(CUstream stream, uint64_t ticket)
{
    struct stream_id id =
        stream_is_default(stream) ? stream_identify(stream) : (struct stream_id){.handle = stream};
    HOLD(LOCK_TIMELINES);
    struct timeline *timeline = find(id);

    if (timeline)
        pass(timeline, ticket);
}

void timeline_context_passed(CUcontext context, uint64_t ticket)
{
    HOLD(LOCK_TIMELINES);

    for (struct timeline *timeline = LIST_FIRST(&state.open), *next; timeline; timeline = next) {
        next = LIST_NEXT(timeline, link);
        if (!context || timeline->id.context == context)
            pass(timeline, ticket);
    }
}

/* What a timeline was at one moment, for driver calls that are made without the lock. */
struct snapshot {
    struct timeline *timeline;
    struct stream_id id;
    uint64_t queued;
    struct mark mark; /* the one that was asked for; with no event if there is none */
};

static struct snapshot snapshot_of(struct timeline *timeline, const void *owner)
{
    const struct mark *mark = find_mark(timeline, owner ? owner : timeline);

    return (struct snapshot){timeline, timeline->id, timeline->queued,
                             mark ? *mark : (struct mark){.event = NULL}};
}

/* Examines each timeline with unfinished work, and its mark of that owner or else its own. */
static CUresult examine_all(CUresult (*examine)(const struct snapshot *, void *), const void *owner,
                            void *data)
{
    CUresult outcome = CUDA_SUCCESS;
    HOLD(LOCK_TIMELINES);

    for (struct timeline *timeline = LIST_FIRST(&state.open), *next; timeline; timeline = next) {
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
        review(timeline);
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
        pass(snapshot->timeline, snapshot->queued);
    return result;
}

void timeline_poll(void)
{
    if (!timeline_any_busy() || state.polling_stopped || !lock_take_within(LOCK_POLLING, 0))
        return;
    if (!state.polling_stopped)
        examine_all(check, NULL, NULL);
    lock_drop(LOCK_POLLING);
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

static CUresult synchronize(CUcontext context)
{
    struct context_scope scope;
    uint64_t ticket = timeline_clock();
    CUresult result = context_enter(context, &scope);

    if (!result)
        result = DRIVER(CtxSynchronize);
    context_leave(&scope);
    if (!result)
        timeline_context_passed(context, ticket);
    return result;
}

static CUresult synchronize_other(const struct snapshot *snapshot, void *context)
{
    return snapshot->id.context == context ? CUDA_SUCCESS : synchronize(snapshot->id.context);
}

CUresult timeline_drain(CUcontext context)
{
    bool wait = true;

    /* Synchronizing a context would invalidate a capture in it. */
    if (capture_any())
        return examine_all(check, NULL, &wait);

    CUresult result = synchronize(context);
    examine_all(synchronize_other, NULL, context);
    return result;
}

/*
 * An event in the legacy stream would make every blocking stream wait for every other. One in a
 * fresh blocking stream follows the same work, and holds up nobody.
 */
static void mark_legacy(struct timeline *timeline)
{
    struct context_scope scope;
    CUstream follower;

    if (!context_enter(timeline->id.context, &scope) && !DRIVER(StreamCreate, &follower, 0)) {
        mark_in(follower, timeline, timeline);
        DRIVER_UNDO(StreamDestroy, follower);
    }
    context_leave(&scope);
}

static CUresult mark_late(const struct snapshot *snapshot, void *only)
{
    CUstream stream = snapshot->id.handle;

    if ((only && stream != only) || is_fully_marked(snapshot) ||
        !stream_is_reachable(snapshot->id) || stream_is_capturing(stream))
        return CUDA_SUCCESS;
    if (stream == CU_STREAM_LEGACY)
        mark_legacy(snapshot->timeline);
    else
        mark_in(stream, snapshot->timeline, snapshot->timeline);
    return CUDA_SUCCESS;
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
    struct timeline *timeline = find((struct stream_id){.handle = stream});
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

void timeline_trim(CUcontext context)
{
    for (struct mark *mark; (mark = take_spare_mark(context)); free(mark))
        DRIVER_UNDO(EventDestroy, mark->event);
}

void timeline_context_ended(CUcontext context)
{
    timeline_context_passed(context, timeline_clock());
    for (struct mark *mark; (mark = take_spare_mark(context));)
        free(mark);
}

/* The wait is bounded, since this thread may itself have been polling when a signal came. */
void timeline_stop_polling(void)
{
    state.polling_stopped = true;
    if (lock_take_within(LOCK_POLLING, EXIT_PATIENCE_NS))
        lock_drop(LOCK_POLLING);
}
