#include "shim/order/push.h"

#include "os/lifecycle.h"
#include "os/lock.h"
#include "shim/mirror/coherence.h"
#include "shim/mirror/sweep.h"
#include "shim/order/host_step.h"
#include "util/size.h"

#include <sched.h>

/* A host step delays the GPU for about as long as it takes to compare the larger of these. */
#define ALWAYS_ON_CALLER (128 * KIB)
#define ON_CALLER_BETWEEN_WAITS MIB

NOT_INHERITED static struct {
    struct timeline own; /* of the shim's stream. It gets no tickets: kernels wait for its work */
    CUevent event;
    unsigned event_users; /* threads that are making a stream wait for it */
    /* By number: the last push that was queued, that the event follows, that began and ended. */
    uint64_t queued, recorded;
    _Atomic uint64_t begun, ended;
    atomic_size_t pushed_on_caller;
} state;

static void run_push(void *data)
{
    uint64_t number = *(uint64_t *)data;

    /* First, so that a launch which still finds it waiting has its writes seen. */
    state.begun = number;
    coherence_push_for_kernels();
    sweep_wake();
    sweep_excuse_end(PUSH_IS_QUEUED);
    state.ended = number;
}

static bool has_program_callbacks(const struct timeline *timeline)
{
    return timeline->program_callbacks > 0;
}

static void queue_push(CUcontext context)
{
    if (!state.own.id.context)
        state.own.id.context = context;

    ENTER(scope, state.own.id.context);
    if (!scope.failure &&
        (state.own.id.handle ||
         !DRIVER(StreamCreate, &state.own.id.handle, CU_STREAM_NON_BLOCKING)) &&
        (state.event || !DRIVER(EventCreate, &state.event, CU_EVENT_DISABLE_TIMING))) {
        sweep_excuse_begin(PUSH_IS_QUEUED);
        if (host_step_queue(&state.own, run_push, &(uint64_t){state.queued + 1}, sizeof(uint64_t)))
            sweep_excuse_end(PUSH_IS_QUEUED);
        else if (++state.queued && !DRIVER(EventRecord, state.event, state.own.id.handle))
            state.recorded = state.queued;
    }
}

/*
 * Makes the stream wait for the last push. The lock is dropped meanwhile, since a full stream
 * blocks the call. If the event is recorded again by then, the stream only waits for a later push.
 */
static bool await_last_push(struct timeline *timeline)
{
    uint64_t number = state.recorded;
    CUevent event = state.event;

    if (timeline->push_awaited >= number)
        return true;
    state.event_users++;
    lock_drop(LOCK_PUSH_QUEUE);
    bool waits = !DRIVER(StreamWaitEvent, timeline->id.handle, event, 0);
    lock_take(LOCK_PUSH_QUEUE);
    if (!--state.event_users)
        lock_notify(LOCK_PUSH_QUEUE);
    if (waits)
        timeline->push_awaited = number;
    return waits;
}

/* The driver's thread may be tied to the same core, where waiting by spinning would starve it. */
static bool is_real_time_on_one_core(void)
{
    int policy = sched_getscheduler(0) & ~SCHED_RESET_ON_FORK;
    cpu_set_t cores;

    return (policy == SCHED_FIFO || policy == SCHED_RR) &&
           !sched_getaffinity(0, sizeof cores, &cores) && CPU_COUNT(&cores) == 1;
}

static bool await_fresh_push(struct timeline *timeline)
{
    uint64_t begun = state.begun;

    if (timeline->push_awaited > begun)
        return true;
    if (is_real_time_on_one_core())
        return false;

    HOLD(LOCK_PUSH_QUEUE);
    if (state.recorded <= begun && !timeline_any(has_program_callbacks))
        queue_push(timeline->id.context);
    return state.recorded > begun && state.event && await_last_push(timeline);
}

/* A host function in the stream itself pushes when it ends. */
static bool is_behind_a_push(struct timeline *timeline)
{
    unsigned queued = timeline->pushes_queued;

    return (int)(queued - timeline->pushes_begun) > 0;
}

void push_for_kernel(struct timeline *timeline)
{
    size_t bytes = coherence.reachable_bytes;

    if (!bytes)
        return;
    coherence.demands++;
    if (bytes > ALWAYS_ON_CALLER) {
        if (is_behind_a_push(timeline))
            return;
        if (atomic_fetch_add(&state.pushed_on_caller, bytes) + bytes > ON_CALLER_BETWEEN_WAITS &&
            await_fresh_push(timeline))
            return;
    }
    coherence_push_for_kernels();
}

void push_make_way_for_callback(struct timeline *timeline)
{
    HOLD(LOCK_PUSH_QUEUE);

    timeline->program_callbacks++;
    if (state.event && state.recorded > state.ended)
        await_last_push(timeline);
}

void push_host_has_waited(void)
{
    if (state.pushed_on_caller)
        state.pushed_on_caller = 0;
}

/* After a fault, the driver drops the steps that were waiting. */
static void forget_stream(void)
{
    for (; state.ended < state.queued; state.ended++)
        sweep_excuse_end(PUSH_IS_QUEUED);
    state.begun = state.queued;
    timeline_run_on_drained(&state.own);
    state.own.id = (struct stream_id){0};
    state.event = NULL;
}

void push_leave_context(CUcontext context)
{
    HOLD(LOCK_PUSH_QUEUE);

    while (state.own.id.context == context && state.event_users)
        lock_wait(LOCK_PUSH_QUEUE);
    if (state.own.id.context != context)
        return;
    if (state.own.id.handle) {
        ENTER(scope, NULL);
        /* A step that is still waiting would be dropped, and its kernel never start. */
        DRIVER_UNDO(StreamSynchronize, state.own.id.handle);
        DRIVER_UNDO(StreamDestroy, state.own.id.handle);
    }
    if (state.event)
        DRIVER_UNDO(EventDestroy, state.event);
    forget_stream();
}

void push_context_ended(CUcontext context)
{
    HOLD(LOCK_PUSH_QUEUE);

    if (!context || state.own.id.context == context)
        forget_stream();
}
