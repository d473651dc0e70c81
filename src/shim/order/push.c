#include "shim/order/push.h"

#include "os/lifecycle.h"
#include "os/lock.h"
#include "shim/mirror/coherence.h"
#include "shim/mirror/sweep.h"
#include "shim/order/host_function.h"
#include "shim/order/stream_order.h"

#include <sched.h>

/* A host function delays the GPU for about as long as it takes to compare the larger of these. */
#define ALWAYS_ON_CALLER (128 * KIB)
#define ON_CALLER_BETWEEN_WAITS MIB

NOT_INHERITED static struct {
    CUcontext context;
    CUstream stream; /* it has no timeline: kernels wait for its work */
    CUevent event;
    unsigned event_users; /* threads that are making a stream wait for it */
    /* By number: the last push that was queued, that the event follows, that began and ended. */
    uint64_t queued, recorded;
    _Atomic uint64_t begun, ended;
    atomic_size_t pushed_on_caller;
} state;

static void run_push(CUstream stream, CUresult status, void *number)
{
    (void)stream;
    /* First, so that a launch which still finds it waiting has its writes seen. */
    state.begun = (uintptr_t)number;
    if (!status) {
        coherence_push_for_kernels(NULL);
        sweep_wake();
    }
    state.ended = (uintptr_t)number;
}

static void queue_push(CUcontext context)
{
    if (!state.context)
        state.context = context;

    ENTER(scope, state.context);
    if (scope.failure ||
        (!state.stream && DRIVER(StreamCreate, &state.stream, CU_STREAM_NON_BLOCKING)) ||
        (!state.event && DRIVER(EventCreate, &state.event, CU_EVENT_DISABLE_TIMING)) ||
        DRIVER(StreamAddCallback, state.stream, run_push, (void *)(uintptr_t)(state.queued + 1), 0))
        return;
    state.queued++;
    if (!DRIVER(EventRecord, state.event, state.stream))
        state.recorded = state.queued;
}

/*
 * Makes the stream wait for the last push. The lock is dropped meanwhile, since a full stream
 * blocks the call. If the event is recorded again by then, the stream only waits for a later push.
 */
static bool await_last_push(struct timeline *timeline)
{
    uint64_t number = state.recorded;
    CUevent event = state.event;

    if (order_of(timeline)->push_awaited >= number)
        return true;
    state.event_users++;
    lock_drop(LOCK_PUSH_QUEUE);
    bool waits = !DRIVER(StreamWaitEvent, timeline->id.handle, event, 0);
    lock_take(LOCK_PUSH_QUEUE);
    if (!--state.event_users)
        lock_notify(LOCK_PUSH_QUEUE);
    if (waits)
        order_of(timeline)->push_awaited = number;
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

    if (order_of(timeline)->push_awaited > begun)
        return true;
    if (is_real_time_on_one_core())
        return false;

    HOLD(LOCK_PUSH_QUEUE);
    if (state.recorded <= begun && !host_function_callbacks_wait(NULL))
        queue_push(timeline->id.context);
    return state.recorded > begun && state.event && await_last_push(timeline);
}

/* A host function in the stream itself pushes when it ends. */
static bool is_behind_a_push(struct timeline *timeline)
{
    unsigned queued = order_of(timeline)->pushes_queued;

    return (int)(queued - order_of(timeline)->pushes_begun) > 0;
}

void push_for_kernel(struct timeline *timeline, const struct named_ranges *named)
{
    if (!coherence_reachable_bytes())
        return;

    size_t bytes = named ? coherence_demand_small() : coherence_demand_all();
    /* Streams that each begin to use ranges of their own push those side by side. */
    bool is_worth_sharing = bytes > ALWAYS_ON_CALLER;

    for (size_t i = 0; named && i < named->count; i++)
        bytes += coherence_demand_named(named->spans[i].start, named->spans[i].end, timeline->id,
                                        &is_worth_sharing);
    if (!bytes || (bytes > ALWAYS_ON_CALLER && is_behind_a_push(timeline)))
        return;
    if (is_worth_sharing && bytes > ALWAYS_ON_CALLER &&
        atomic_fetch_add(&state.pushed_on_caller, bytes) + bytes > ON_CALLER_BETWEEN_WAITS &&
        await_fresh_push(timeline))
        return;
    coherence_push_for_kernels(&timeline->id);
}

void push_make_way_for_callback(struct timeline *timeline)
{
    HOLD(LOCK_PUSH_QUEUE);

    order_of(timeline)->program_callbacks++;
    if (state.event && state.recorded > state.ended)
        await_last_push(timeline);
}

void push_host_has_waited(void)
{
    if (state.pushed_on_caller)
        state.pushed_on_caller = 0;
}

/* Pushes that still wait are dropped with their context. */
static void forget_stream(void)
{
    state.begun = state.ended = state.queued;
    state.context = NULL;
    state.stream = NULL;
    state.event = NULL;
}

void push_leave_context(CUcontext context)
{
    HOLD(LOCK_PUSH_QUEUE);

    while (state.context == context && state.event_users)
        lock_wait(LOCK_PUSH_QUEUE);
    if (state.context != context)
        return;
    if (state.stream) {
        ENTER(scope, NULL);
        /* A push that is still waiting would be dropped, and its kernel never start. */
        DRIVER_UNDO(StreamSynchronize, state.stream);
        DRIVER_UNDO(StreamDestroy, state.stream);
    }
    if (state.event)
        DRIVER_UNDO(EventDestroy, state.event);
    forget_stream();
}

void push_context_ended(CUcontext context)
{
    HOLD(LOCK_PUSH_QUEUE);

    if (!context || state.context == context)
        forget_stream();
}
