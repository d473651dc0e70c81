/*
 * Host code that runs at its turn in a stream: the program's callbacks, and steps of the shim's
 * own. LOCK_HOST_NODES guards the wrappers of graph nodes.
 *
 * The driver runs all host functions on one thread, and blocks the caller once a few dozen wait in
 * a stream. So a step can hang a program that would run without it, if a callback waits for the
 * step's stream or the stream waits for the caller.
 */
#ifndef PINSHIM_ORDER_HOST_FUNCTION_H
#define PINSHIM_ORDER_HOST_FUNCTION_H

#include "shim/order/work.h"

/* The program's arguments: a function or a callback, and NULL for the other. */
struct host_call {
    CUhostFn *function;
    CUstreamCallback *callback;
    void **data;
    struct original original;
};

/*
 * For a WORK_CALLBACK. Makes the call with a wrapper that pulls before the program's function and
 * pushes after it.
 */
work_fn host_function_queue;

/*
 * A node can run any number of times, in any copy of its graph, so its wrapper is never freed; one
 * serves every node with the same function and data. False if memory ran out.
 */
bool host_function_wrap_node(CUDA_HOST_NODE_PARAMS *params);
void host_function_unwrap_node(CUDA_HOST_NODE_PARAMS *params);

extern atomic_bool host_function_in_any_graph;
/* Whether the program has ever queued a callback, or a graph that may have one. */
extern atomic_bool host_function_ever_queued;

/*
 * Before a callback is queued: keeps it back, for up to two seconds, while steps wait in other
 * streams, since it could get to the driver's thread first and wait there for their work.
 */
void host_function_let_steps_pass(struct timeline *timeline);

/* Whether any stream but that one, which may be NULL, has a callback that has not ended. */
bool host_function_callbacks_wait(const struct timeline *but);
/* Whether a step can be queued now without the risk above. */
bool host_step_is_safe(const struct timeline *timeline);
/*
 * Within the timeline's bracket, which must give a ticket afterwards. `run` gets a copy of the
 * data. After a fault in the context it is not called.
 */
CUresult host_step_queue(struct timeline *timeline, CUhostFn run, const void *data, size_t size);
/* For a step that touches bytes which may be mirrored: runs it as a callback would be. */
void host_function_run(CUhostFn function, void *data);

/*
 * Pulls before a signal, or pushes after the wait for one. Where a step is not safe, the caller
 * waits up to a second for the stream, and does it itself.
 */
CUresult host_function_pull_in_turn(struct timeline *timeline);
CUresult host_function_push_in_turn(struct timeline *timeline);

#endif
