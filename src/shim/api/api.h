/* The handlers that the table of hooks names, by the file that defines them. */
#ifndef PINSHIM_API_API_H
#define PINSHIM_API_API_H

#include "shim/api/call.h"
#include "shim/arguments/explain.h"
#include "shim/transfer/submit.h"

/* register.c */
CUresult api_register(struct call *call, void *host, size_t size, unsigned flags);
CUresult api_unregister(struct call *call, void *host);
CUresult api_device_pointer(struct call *call, CUdeviceptr *device, void *host, unsigned flags);
CUresult api_free(struct call *call, uintptr_t address);
CUresult api_device_attribute(struct call *call, int *value, int attribute, CUdevice device);
/* How often this thread has reached one of the first three. */
unsigned api_registration_calls(void);

/* query.c; `address` points to the argument */
bool api_conceals(void);
CUresult api_host_flags(struct call *call, unsigned *flags, void *address);
CUresult api_address_range(struct call *call, CUdeviceptr *start, size_t *size, void *address);
CUresult api_attribute(struct call *call, void *value, int attribute, void *address);
CUresult api_attributes(struct call *call, unsigned count, const int *attributes, void **values,
                        void *address);
CUresult api_set_attribute(struct call *call, const void *value, int attribute, void *address);

/* copy.c. An end is a memory type, and a pointer to the argument with its address or its array. */
struct end {
    int type;
    void *argument;
    size_t offset;     /* into an array */
    CUcontext context; /* in peer copies */
};
CUresult api_copy(struct call *call, struct end to, struct end from, size_t size,
                  struct queue queue);
CUresult api_copy_2d(struct call *call, const CUDA_MEMCPY2D **copy, struct queue queue);
CUresult api_copy_3d(struct call *call, const CUDA_MEMCPY3D **copy, struct queue queue);

/* Puts translation_for_driver's addresses in a box's device ends, and says whether any changed. */
bool api_use_device_addresses(struct box *box, bool for_graph);
/* Does that, and submits the box. */
CUresult api_submit(struct box *box, struct queue queue, part_fn *reissue, void *data);

/* memset.c */
CUresult api_memset(struct call *call, CUdeviceptr *to, CUDA_MEMSET_NODE_PARAMS shape,
                    struct queue queue);

/* batch.c */
struct batch {
    CUdeviceptr **to, **from;
    size_t **sizes;
    size_t count;
    const CUmemcpyAttributes *attributes;
    const size_t *first_items; /* for each set of attributes */
    size_t attribute_count;
};
CUresult api_batch(struct call *call, struct batch batch, CUstream stream);
CUresult api_batch_of_one(struct call *call, CUdeviceptr *to, CUdeviceptr *from, size_t *size,
                          const CUmemcpyAttributes *attributes, CUstream stream);
CUresult api_batch_3d(struct call *call, CUDA_MEMCPY3D_BATCH_OP **items, size_t count,
                      CUstream stream);

/* memop.c */
CUresult api_memop(struct call *call, CUdeviceptr *address, size_t size, bool writes,
                   CUstream stream);
CUresult api_memops(struct call *call, CUstreamBatchMemOpParams **operations, unsigned count,
                    CUstream stream);

/* wait.c */
CUresult api_wait(struct call *call, struct wait wait);

/* stream.c. A callback has one form or the other, and NULL for the argument that it lacks. */
CUresult api_stream_destroy(struct call *call, CUstream stream);
CUresult api_begin_capture(struct call *call, CUstream stream);
CUresult api_end_capture(struct call *call, CUstream stream);
CUresult api_callback(struct call *call, CUstream stream, CUhostFn *function,
                      CUstreamCallback *callback, void **data);

/* launch/launch.c; `list` and `extra` point to the arguments, and `extra` may be NULL */
CUresult api_launch_kernel(struct call *call, const CUDA_KERNEL_NODE_PARAMS *given, void ***list,
                           void ***extra, CUstream stream);
CUresult api_launch_configured(struct call *call, const CUlaunchConfig *config, CUfunction function,
                               void ***list, void ***extra);
CUresult api_launch_on_devices(struct call *call, CUDA_LAUNCH_PARAMS **launches, unsigned count);
CUresult api_hand_out_kernel(struct call *call, const void *handle, const char *name);
CUresult api_hand_out_kernels(struct call *call, const void *handles, unsigned count);
CUresult api_hand_out_function(struct call *call, const CUfunction *function, CUkernel kernel);

/* launch/param_set.c */
CUresult api_param_set(struct call *call, CUfunction function, int offset, const void *bytes,
                       unsigned size);
CUresult api_launch_as_set(struct call *call, CUfunction function, CUstream stream);

/* event.c. An event is `shared` with another process, or with EGL. */
bool api_event_is_shared(CUevent event);
CUresult api_event_create(struct call *call, const CUevent *event, bool shared);
CUresult api_event_destroy(struct call *call, CUevent event);
CUresult api_event_record(struct call *call, CUevent event, CUstream stream);
CUresult api_event_await(struct call *call, CUstream stream, CUevent event);
/* A record or a wait, by `kind`, for all of a context's streams. `event` points to the argument. */
CUresult api_event_in_context(struct call *call, CUcontext context, CUevent *event,
                              enum work_kind kind);
CUresult api_event_in_green_context(struct call *call, CUgreenCtx green, CUevent *event,
                                    enum work_kind kind);

/* graph/graph.c. `params` points to the argument, which points to parameters of the node's `type`.
 */
enum {
    GENERIC_NODE = -1,
    KERNEL_NODE_V1 = -2 /* the shorter form from before CUDA 12 */
};
struct node_edit {
    enum {
        NODE_ADD,
        NODE_SET,
        NODE_SET_IN_EXEC
    } action;
    CUgraphNode *added;
    CUgraph graph;
    const CUgraphNode *dependencies;
    size_t dependency_count;
    CUgraphNode node;
    CUgraphExec exec;
};
CUresult api_node_edit(struct call *call, struct node_edit edit, int type, void *params,
                       CUcontext context);

/* graph/exec.c. The call puts `graph` in all of `*exec`, or in one `child` node of it. */
CUresult api_exec_take(struct call *call, const CUgraphExec *exec, CUgraphNode child,
                       CUgraph graph);
CUresult api_exec_launch(struct call *call, CUgraphExec exec, CUstream stream);
CUresult api_exec_destroy(struct call *call, CUgraphExec exec);

/* graph/graph_read.c */
CUresult api_node_read(struct call *call, CUgraphNode node, int type, void *params);
CUresult api_node_type(struct call *call, CUgraphNode node, int *type);

/* graph/lifetime.c. The first passes on the result of the call that ended a capture. */
CUresult api_graph_captured(CUresult result, const CUgraph *graph);
CUresult api_node_destroy(struct call *call, CUgraphNode node);
CUresult api_graph_destroy(struct call *call, CUgraph graph);
CUresult api_graph_clone(struct call *call, const CUgraph *clone, CUgraph graph);
CUresult api_graph_embed(struct call *call, const CUgraphNode *node, CUgraph graph);

/* texture.c. `texture` is the handle of an object or of a reference. */
CUresult api_texture_create(struct call *call, const CUtexObject *texture,
                            const CUDA_RESOURCE_DESC **resource);
CUresult api_texture_bind(struct call *call, const void *texture, CUdeviceptr *address);
CUresult api_texture_unbind(struct call *call, uintptr_t texture);
CUresult api_texture_address(struct call *call, uintptr_t texture, CUdeviceptr *address);
CUresult api_texture_resource(struct call *call, CUtexObject texture, CUDA_RESOURCE_DESC *resource);

/* context.c */
CUresult api_context_create(struct call *call, const CUcontext *context, CUdevice device,
                            bool primary);
CUresult api_context_switch(struct call *call);
CUresult api_context_destroy(struct call *call, CUcontext context);
CUresult api_context_detach(struct call *call, CUcontext context);
CUresult api_green_context_destroy(struct call *call, CUgreenCtx green);
CUresult api_primary_reset(struct call *call, CUdevice device);
CUresult api_primary_release(struct call *call, CUdevice device);
void api_library_closed(void);

/* runtime.c; `call->real` is the runtime's function */
CUresult api_runtime_register(struct call *call, void *host, size_t size, unsigned flags);
CUresult api_runtime_unregister(struct call *call, void *host);
CUresult api_runtime_device_pointer(struct call *call, void **device, void *host, unsigned flags);

#endif
