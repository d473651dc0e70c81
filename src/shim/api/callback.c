#include "shim/api/callback.h"

#include "shim/api/api.h"
#include "shim/mirror/coherence.h"
#include "util/lock.h"
#include "util/spanmap.h"

#include <stdlib.h>

struct closure {
    CUhostFn function;
    CUstreamCallback callback;
    void *data;
    struct closure *next; /* with the same key */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct spanmap node_closures;

static void run_node(void *data)
{
    const struct closure *closure = data;

    coherence_pull();
    closure->function(closure->data);
    coherence_push();
}

static void run_once(void *closure)
{
    run_node(closure);
    free(closure);
}

static void run_callback(CUstream stream, CUresult status, void *data)
{
    struct closure *closure = data;

    coherence_pull();
    closure->callback(stream, status, closure->data);
    coherence_push();
    free(closure);
}

static struct closure *closure_create(struct closure model)
{
    struct closure *closure = malloc(sizeof *closure);

    if (closure)
        *closure = model;
    return closure;
}

static struct closure *node_closure(CUhostFn function, void *data)
{
    uintptr_t key = (uintptr_t)data % (UINTPTR_MAX - 1);
    struct span span;
    struct closure *first = spanmap_find(&node_closures, key, &span) ? span.owner : NULL;
    struct closure *closure = first;

    while (closure && (closure->function != function || closure->data != data))
        closure = closure->next;
    if (closure ||
        !(closure = closure_create((struct closure){.function = function, .data = data})))
        return closure;
    if (first) {
        closure->next = first->next;
        first->next = closure;
    } else if (!spanmap_insert(&node_closures, (struct span){key, key + 1, 0, closure})) {
        free(closure);
        return NULL;
    }
    return closure;
}

bool callback_wrap_node(CUDA_HOST_NODE_PARAMS *params)
{
    if (!params->fn)
        return true;
    pthread_mutex_lock(&lock);
    struct closure *closure = node_closure(params->fn, params->userData);
    pthread_mutex_unlock(&lock);
    if (closure)
        *params = (CUDA_HOST_NODE_PARAMS){run_node, closure};
    return closure != NULL;
}

void callback_unwrap_node(CUDA_HOST_NODE_PARAMS *params)
{
    const struct closure *closure = params->userData;

    if (params->fn == run_node)
        *params = (CUDA_HOST_NODE_PARAMS){closure->function, closure->data};
}

static CUresult forward_once(struct call *call, struct closure model, void **data)
{
    if (!(*data = closure_create(model)))
        return CUDA_ERROR_OUT_OF_MEMORY;

    CUresult result = call_forward(call);
    if (result)
        free(*data);
    return result;
}

CUresult api_host_function(struct call *call, CUstream stream, CUhostFn *function, void **data)
{
    CUDA_HOST_NODE_PARAMS node = {*function, *data};

    if (node.fn && !stream_is_capturing(call_stream(call, stream))) {
        *function = run_once;
        return forward_once(call, (struct closure){.function = node.fn, .data = *data}, data);
    }
    if (!callback_wrap_node(&node))
        return CUDA_ERROR_OUT_OF_MEMORY;
    *function = node.fn;
    *data = node.userData;
    return call_forward(call);
}

CUresult api_stream_callback(struct call *call, CUstreamCallback *function, void **data)
{
    struct closure model = {.callback = *function, .data = *data};

    if (!*function)
        return call_forward(call);
    *function = run_callback;
    return forward_once(call, model, data);
}

void callback_forked(void)
{
    lock_reset(&lock);
    ABANDON(node_closures);
}
