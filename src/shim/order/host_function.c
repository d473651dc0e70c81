#include "shim/order/host_function.h"

#include "os/lifecycle.h"
#include "os/lock.h"
#include "shim/mirror/coherence.h"
#include "shim/mirror/sweep.h"
#include "shim/order/stream_order.h"
#include "shim/registry/registry.h"
#include "util/log.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MOST_STEPS = 24, /* driver 580 blocks the caller at the 57th that follows a copy */
    PATIENCE_NS = 1000000000,
    /* Or a stream that waits in each frame would cost a second each. */
    SHORT_PATIENCE_NS = 50000000,
    CALLBACKS_PATIENCE_NS = 5000000,
    NAP_MICROSECONDS = 50,
    /* More than MOST_STEPS. In a row, they outlast PATIENCE_NS. */
    YIELDS = 64,
    YIELD_MICROSECONDS = 1200
};

struct wrapper {
    CUhostFn function;
    CUstreamCallback callback;
    void *data;
    struct timeline *timeline; /* of one that runs once, and is then freed */
};

NOT_INHERITED static void *node_wrappers;
NOT_INHERITED static atomic_uint steps_queued;
/* Since any other host function ran. Naps grow only while nothing moves. */
NOT_INHERITED static atomic_uint idle_yields;
/* Streams of this program wait for its threads, or for its callbacks, and will do so again. */
NOT_INHERITED static atomic_bool waited_in_vain, yielded_in_vain;
NOT_INHERITED atomic_bool host_function_in_any_graph, host_function_ever_queued;

static void pull(void *unused)
{
    (void)unused;
    coherence_pull();
}

/* Launches that come before the count is raised rely on this push, and make none of their own. */
static void push(void *data)
{
    struct timeline *timeline = *(struct timeline **)data;

    if (timeline)
        order_of(timeline)->pushes_begun++;
    snapshots_refresh();
    coherence_push_for_queued();
    sweep_wake();
}

static void run_callback(CUstream stream, CUresult status, void *data)
{
    struct wrapper wrapper = *(struct wrapper *)data;

    idle_yields = 0;
    coherence_pull();
    if (wrapper.callback)
        wrapper.callback(stream, status, wrapper.data);
    else
        wrapper.function(wrapper.data);
    if (wrapper.timeline) {
        order_of(wrapper.timeline)->program_callbacks--;
        free(data);
    }
    push(&wrapper.timeline);
}

static void run_function(void *data)
{
    run_callback(NULL, CUDA_SUCCESS, data);
}

void host_function_run(CUhostFn function, void *data)
{
    run_function(&(struct wrapper){.function = function, .data = data});
}

static int compare(const void *one, const void *other)
{
    return memcmp(one, other, sizeof(struct wrapper));
}

/* A node's is kept, unless there is an equal one already. */
static struct wrapper *wrapper_for(struct wrapper model)
{
    struct wrapper *made = malloc(sizeof *made);

    if (made)
        *made = model;
    if (!made || model.timeline)
        return made;

    HOLD(LOCK_HOST_NODES);
    struct wrapper **kept = tsearch(made, &node_wrappers, compare);
    if (!kept || *kept != made)
        free(made);
    host_function_in_any_graph = true;
    return kept ? *kept : NULL;
}

bool host_function_wrap_node(CUDA_HOST_NODE_PARAMS *params)
{
    if (!params->fn)
        return true;
    params->userData = wrapper_for((struct wrapper){params->fn, NULL, params->userData, NULL});
    params->fn = run_function;
    return params->userData != NULL;
}

void host_function_unwrap_node(CUDA_HOST_NODE_PARAMS *params)
{
    const struct wrapper *wrapper = params->userData;

    if (params->fn == run_function)
        *params = (CUDA_HOST_NODE_PARAMS){wrapper->function, wrapper->data};
}

CUresult host_function_queue(struct work *work, void *data)
{
    const struct host_call *call = data;
    struct wrapper model = {call->function ? *call->function : NULL,
                            call->function ? NULL : *call->callback, *call->data, work->timeline};

    /* The older form cannot be captured, which is for the driver to say. */
    if (!work->timeline && !call->function)
        return call->original.call(call->original.data);
    if (!(*call->data = wrapper_for(model)))
        return CUDA_ERROR_OUT_OF_MEMORY;
    if (call->function)
        *call->function = run_function;
    else
        *call->callback = run_callback;

    CUresult result = call->original.call(call->original.data);
    if (!work->timeline)
        return result;
    if (result)
        free(*call->data);
    else
        order_of(work->timeline)->pushes_queued++;
    return result;
}

static bool has_callbacks(const struct timeline *timeline, const void *but)
{
    return timeline != but && order_of(timeline)->program_callbacks > 0;
}

bool host_function_callbacks_wait(const struct timeline *but)
{
    return timeline_any(has_callbacks, but);
}

bool host_step_is_safe(const struct timeline *timeline)
{
    return order_of(timeline)->host_steps < MOST_STEPS &&
           !(host_function_ever_queued && host_function_callbacks_wait(timeline));
}

struct step {
    struct timeline *timeline;
    CUhostFn run;
    uint64_t data[];
};

/* This form of host function is called after a fault too, and so can free its data. */
static void run_step(CUstream stream, CUresult status, void *data)
{
    struct step *step = data;

    (void)stream;
    if (!status)
        step->run(step->data);
    idle_yields = 0;
    order_of(step->timeline)->is_stuck = false;
    order_of(step->timeline)->host_steps--;
    free(step);
}

CUresult host_step_queue(struct timeline *timeline, CUhostFn run, const void *data, size_t size)
{
    struct step *step = malloc(sizeof *step + size);

    if (!step)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *step = (struct step){timeline, run};
    memcpy(step->data, data, size);
    order_of(timeline)->host_steps++;

    CUresult result = DRIVER(StreamAddCallback, timeline->id.handle, run_step, step, 0);
    if (result)
        run_step(NULL, result, step);
    else
        order_of(timeline)->last_step = ++steps_queued;
    return result;
}

/* Sleeps a little and returns true, until the time is up. */
static bool keeps_waiting(uint64_t deadline)
{
    DEFER_CANCELLATION();

    return nanoseconds() < deadline && (usleep(NAP_MICROSECONDS), true);
}

static bool has_steps(const struct timeline *timeline, const void *but)
{
    return timeline != but && order_of(timeline)->host_steps > 0;
}

/* A step that was queued after the callback may be waiting for it. */
static bool has_earlier_steps(const struct timeline *timeline, const void *last)
{
    return has_steps(timeline, NULL) && (int)(order_of(timeline)->last_step - (uintptr_t)last) <= 0;
}

/* Keeps a callback back, and gives the driver's thread to any step that is due when it returns. */
static void yield(CUstream stream, CUresult status, void *last)
{
    (void)stream;
    if (status || !timeline_any(has_earlier_steps, last))
        idle_yields = 0;
    else if (++idle_yields == YIELDS)
        yielded_in_vain = true;
    else
        usleep(idle_yields * YIELD_MICROSECONDS);
}

void host_function_let_steps_pass(struct timeline *timeline)
{
    uint64_t deadline = nanoseconds() + CALLBACKS_PATIENCE_NS;
    bool steps_wait;

    host_function_ever_queued = true;
    while ((steps_wait = !yielded_in_vain && timeline_any(has_steps, timeline)) &&
           keeps_waiting(deadline))
        continue;
    /* Their streams may be waiting for what the caller does next. */
    uintptr_t last = steps_queued;
    for (unsigned i = 0; steps_wait && i < YIELDS; i++)
        DRIVER(StreamAddCallback, timeline->id.handle, yield, (void *)last, 0);
}

/*
 * True once the stream's work so far has ended, or stands still; false once a step is safe. It asks
 * an event: a stream that other threads feed is never idle, and none may be asked during a capture.
 */
static bool await_turn(struct timeline *timeline, uint64_t patience)
{
    uint64_t deadline = nanoseconds() + patience;
    CUevent event;
    ENTER(scope, timeline->id.context);

    if (scope.failure || DRIVER(EventCreate, &event, CU_EVENT_DISABLE_TIMING))
        return false;

    bool safe = DRIVER(EventRecord, event, timeline->id.handle) != CUDA_SUCCESS;
    while (!safe && DRIVER(EventQuery, event) == CUDA_ERROR_NOT_READY) {
        if (order_of(timeline)->is_stuck || !keeps_waiting(deadline)) {
            waited_in_vain = order_of(timeline)->is_stuck = true;
            LOG_ONCE(LOG_WARN, "a stream stands still beside a callback or many signals, so its "
                               "next signals may show before mirrored data");
            break;
        }
        safe = host_step_is_safe(timeline);
    }
    DRIVER_UNDO(EventDestroy, event);
    return !safe;
}

static CUresult run_in_turn(struct timeline *timeline, CUhostFn run, atomic_uint *queued)
{
    if (!host_step_is_safe(timeline) &&
        await_turn(timeline, waited_in_vain && run == push ? SHORT_PATIENCE_NS : PATIENCE_NS)) {
        run(&(struct timeline *){NULL});
        return CUDA_SUCCESS;
    }

    CUresult result = host_step_queue(timeline, run, &timeline, sizeof(void *));
    if (result)
        return result;
    if (queued)
        ++*queued;
    timeline_ticket(timeline);
    return CUDA_SUCCESS;
}

CUresult host_function_pull_in_turn(struct timeline *timeline)
{
    return run_in_turn(timeline, pull, NULL);
}

CUresult host_function_push_in_turn(struct timeline *timeline)
{
    return run_in_turn(timeline, push, &order_of(timeline)->pushes_queued);
}
