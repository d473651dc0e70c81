#include "os/lifecycle.h"
#include "os/lock.h"
#include "shim/gpu/capture.h"
#include "shim/gpu/timeline_parts.h"

#include <stdlib.h>

NOT_INHERITED static struct {
    LIST_HEAD(, timeline) open, spare;
    _Atomic uint64_t clock, progress;
    atomic_uint busy;
    unsigned kernels, kernel_holders; /* threads within a kernel's bracket, and waiting for none */
} state;
/* One call can launch on several streams, and must not wait within its own bracket. */
static THREAD_LOCAL unsigned own_kernels;

struct timeline *timeline_first(void)
{
    return LIST_FIRST(&state.open);
}

struct timeline *timeline_find(struct stream_id id)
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

void timeline_review(struct timeline *timeline)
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
    marks_recycle(timeline);
    LIST_REMOVE(timeline, link);
    LIST_INSERT_HEAD(&state.spare, timeline, link);
}

void timeline_pass(struct timeline *timeline, uint64_t ticket)
{
    if (ticket <= timeline->passed)
        return;
    timeline->passed = ticket;
    state.progress++;
    timeline_review(timeline);
}

struct timeline *timeline_begin(CUstream stream, bool is_kernel)
{
    struct stream_id id = stream_identify(stream);
    HOLD(LOCK_TIMELINES);

    while (is_kernel && state.kernel_holders && !own_kernels)
        lock_wait(LOCK_TIMELINES);

    struct timeline *timeline = timeline_find(id);
    if (timeline || (timeline = open_timeline(id))) {
        timeline->submitters++;
        state.kernels += is_kernel;
        own_kernels += is_kernel;
        timeline_review(timeline);
    }
    return timeline;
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
    timeline_review(timeline);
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

void timeline_defer(struct timeline *timeline, struct chore *chore)
{
    HOLD(LOCK_TIMELINES);

    LIST_INSERT_HEAD(&timeline->chores, chore, link);
}

unsigned timeline_busy_count(void)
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

uint64_t timeline_longest_running(void)
{
    const struct timeline *timeline;
    uint64_t oldest = 0;
    HOLD(LOCK_TIMELINES);

    LIST_FOREACH (timeline, &state.open, link)
        if (timeline->passed < timeline->queued && (!oldest || timeline->queued < oldest))
            oldest = timeline->queued;
    return oldest;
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
    struct timeline *timeline = timeline_find(id);

    if (timeline)
        timeline_pass(timeline, ticket);
}

void timeline_context_passed(CUcontext context, uint64_t ticket)
{
    HOLD(LOCK_TIMELINES);

    for (struct timeline *timeline = LIST_FIRST(&state.open), *next; timeline; timeline = next) {
        next = LIST_NEXT(timeline, link);
        if (!context || timeline->id.context == context)
            timeline_pass(timeline, ticket);
    }
}

void timeline_context_ended(CUcontext context)
{
    timeline_context_passed(context, timeline_clock());
    marks_context_ended(context);
}
