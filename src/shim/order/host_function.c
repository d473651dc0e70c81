#include "shim/order/host_function.h"

#include "os/lifecycle.h"
#include "os/lock.h"
#include "shim/gpu/timeline.h"
#include "shim/mirror/coherence.h"
#include "shim/mirror/sweep.h"
#include "util/spanmap.h"

#include <stdlib.h>

struct wrapper {
    CUhostFn function;
    CUstreamCallback callback;
    void *data;
    struct timeline *timeline; /* of one that runs once */
    struct wrapper *next;      /* of a node's: the next with the same key */
};

NOT_INHERITED static struct spanmap node_wrappers;

static void pull(void *unused)
{
    (void)unused;
    coherence_pull();
}

static void push(void)
{
    coherence_push_for_queued();
    sweep_wake();
    sweep_excuse_end(PUSH_IS_QUEUED);
}

/* Launches that come before this count is raised rely on the push, and make none of their own. */
static void push_in_stream(void *data)
{
    struct timeline *timeline = data;

    timeline->pushes_begun++;
    push();
}

void host_function_run(CUhostFn function, void *data)
{
    sweep_excuse_begin(PUSH_IS_QUEUED);
    coherence_pull();
    function(data);
    push();
}

static void run_node(void *data)
{
    const struct wrapper *wrapper = data;

    host_function_run(wrapper->function, wrapper->data);
}

static void run_callback(CUstream stream, CUresult status, void *data)
{
    struct wrapper wrapper = *(struct wrapper *)data;

    free(data);
    sweep_excuse_begin(PUSH_IS_QUEUED);
    coherence_pull();
    if (wrapper.callback)
        wrapper.callback(stream, status, wrapper.data);
    else
        wrapper.function(wrapper.data);
    wrapper.timeline->program_callbacks--;
    push_in_stream(wrapper.timeline);
}

static void run_function(void *data)
{
    run_callback(NULL, CUDA_SUCCESS, data);
}

static struct wrapper *wrapper_create(struct wrapper model)
{
    struct wrapper *wrapper = malloc(sizeof *wrapper);

    if (wrapper)
        *wrapper = model;
    return wrapper;
}

static struct wrapper *node_wrapper(CUhostFn function, void *data)
{
    HOLD(LOCK_HOST_NODES);
    uintptr_t key = (uintptr_t)data % (UINTPTR_MAX - 1);
    struct span span;
    struct wrapper *first = spanmap_find(&node_wrappers, key, &span) ? span.owner : NULL;
    struct wrapper *wrapper = first;

    while (wrapper && (wrapper->function != function || wrapper->data != data))
        wrapper = wrapper->next;
    if (wrapper ||
        !(wrapper = wrapper_create((struct wrapper){.function = function, .data = data})))
        return wrapper;
    if (first) {
        wrapper->next = first->next;
        first->next = wrapper;
    } else if (!spanmap_insert(&node_wrappers, (struct span){key, key + 1, 0, wrapper})) {
        free(wrapper);
        return NULL;
    }
    return wrapper;
}

bool host_function_wrap_node(CUDA_HOST_NODE_PARAMS *params)
{
    if (!params->fn)
        return true;

    struct wrapper *wrapper = node_wrapper(params->fn, params->userData);
    if (wrapper)
        *params = (CUDA_HOST_NODE_PARAMS){run_node, wrapper};
    return wrapper != NULL;
}

void host_function_unwrap_node(CUDA_HOST_NODE_PARAMS *params)
{
    const struct wrapper *wrapper = params->userData;

    if (params->fn == run_node)
        *params = (CUDA_HOST_NODE_PARAMS){wrapper->function, wrapper->data};
}

bool host_function_in_any_graph(void)
{
    return !spanmap_is_empty(&node_wrappers);
}

static CUresult capture(CUhostFn *function, void **data, struct original original)
{
    CUDA_HOST_NODE_PARAMS node = {*function, *data};

    if (!host_function_wrap_node(&node))
        return CUDA_ERROR_OUT_OF_MEMORY;
    *function = node.fn;
    *data = node.userData;
    return original.call(original.data);
}

CUresult host_function_queue(struct work *work, CUhostFn *function, CUstreamCallback *callback,
                             void **data, struct original original)
{
    /* The older form cannot be captured, which is for the driver to say. */
    if (!work->timeline)
        return function ? capture(function, data, original) : original.call(original.data);

    struct wrapper model = {function ? *function : NULL, function ? NULL : *callback, *data,
                            work->timeline, NULL};
    if (!(*data = wrapper_create(model)))
        return CUDA_ERROR_OUT_OF_MEMORY;
    if (function)
        *function = run_function;
    else
        *callback = run_callback;

    CUresult result = original.call(original.data);
    if (result)
        free(*data);
    else
        work->timeline->pushes_queued++;
    return result;
}

CUresult host_function_queue_pull(struct timeline *timeline)
{
    return DRIVER(LaunchHostFunc, timeline->id.handle, pull, NULL);
}

CUresult host_function_queue_push(struct timeline *timeline)
{
    sweep_excuse_begin(PUSH_IS_QUEUED);

    CUresult result = DRIVER(LaunchHostFunc, timeline->id.handle, push_in_stream, timeline);
    if (result)
        sweep_excuse_end(PUSH_IS_QUEUED);
    else
        timeline->pushes_queued++;
    return result;
}
