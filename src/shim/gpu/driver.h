/*
 * The driver's functions, for the calls that the shim makes on its own account. They are found at
 * first use, without a reference to the library, and cached in atomic slots.
 */
#ifndef PINSHIM_GPU_DRIVER_H
#define PINSHIM_GPU_DRIVER_H

#include "shim/gpu/abi.h"

#include <stdbool.h>

#define DRIVER_LIBRARY "libcuda.so"

/* clang-format off */
#define DRIVER_CALLS(X)                                                                            \
    X(Init, , unsigned)                                                                            \
    X(DeviceGet, , CUdevice *, int)                                                                \
    X(DeviceGetAttribute, , int *, int, CUdevice)                                                  \
    X(DevicePrimaryCtxGetState, , CUdevice, unsigned *, int *)                                     \
    X(DevicePrimaryCtxRetain, , CUcontext *, CUdevice)                                             \
    X(DevicePrimaryCtxRelease, , CUdevice)                                                         \
    X(CtxCreate, _v2, CUcontext *, unsigned, CUdevice)                                             \
    X(CtxSetCurrent, , CUcontext)                                                                  \
    X(CtxGetCurrent, , CUcontext *)                                                                \
    X(CtxGetDevice, , CUdevice *)                                                                  \
    X(CtxPushCurrent, _v2, CUcontext)                                                              \
    X(CtxPopCurrent, _v2, CUcontext *)                                                             \
    X(CtxSynchronize, , void)                                                                      \
    X(CtxFromGreenCtx, , CUcontext *, CUgreenCtx)                                                  \
    X(ThreadExchangeStreamCaptureMode, , int *)                                                    \
    X(StreamIsCapturing, , CUstream, int *)                                                        \
    X(StreamGetCaptureInfo, _v2, CUstream, int *, uint64_t *, CUgraph *, const CUgraphNode **,     \
      size_t *)                                                                                    \
    X(StreamCreate, , CUstream *, unsigned)                                                        \
    X(StreamDestroy, _v2, CUstream)                                                                \
    X(StreamWaitEvent, , CUstream, CUevent, unsigned)                                              \
    X(StreamGetCtx, , CUstream, CUcontext *)                                                       \
    X(StreamGetFlags, , CUstream, unsigned *)                                                      \
    X(StreamQuery, , CUstream)                                                                     \
    X(StreamSynchronize, , CUstream)                                                               \
    X(StreamAddCallback, , CUstream, CUstreamCallback, void *, unsigned)                           \
    X(EventCreate, , CUevent *, unsigned)                                                          \
    X(EventDestroy, _v2, CUevent)                                                                  \
    X(EventRecord, , CUevent, CUstream)                                                            \
    X(EventQuery, , CUevent)                                                                       \
    X(EventSynchronize, , CUevent)                                                                 \
    X(MemHostAlloc, , void **, size_t, unsigned)                                                   \
    X(MemFreeHost, , void *)                                                                       \
    X(MemHostRegister, _v2, void *, size_t, unsigned)                                              \
    X(MemHostUnregister, , void *)                                                                 \
    X(MemHostGetDevicePointer, _v2, CUdeviceptr *, void *, unsigned)                               \
    X(PointerGetAttributes, , unsigned, int *, void **, CUdeviceptr)                               \
    X(Array3DGetDescriptor, _v2, CUDA_ARRAY3D_DESCRIPTOR *, CUarray)                               \
    X(MemcpyAsync, , CUdeviceptr, CUdeviceptr, size_t, CUstream)                                   \
    X(MemcpyHtoDAsync, _v2, CUdeviceptr, const void *, size_t, CUstream)                           \
    X(MemcpyDtoHAsync, _v2, void *, CUdeviceptr, size_t, CUstream)                                 \
    X(MemcpyDtoDAsync, _v2, CUdeviceptr, CUdeviceptr, size_t, CUstream)                            \
    X(MemcpyPeerAsync, , CUdeviceptr, CUcontext, CUdeviceptr, CUcontext, size_t, CUstream)         \
    X(Memcpy3DAsync, _v2, const CUDA_MEMCPY3D *, CUstream)                                         \
    X(Memcpy3DPeerAsync, , const CUDA_MEMCPY3D_PEER *, CUstream)                                   \
    X(MemsetD8Async, , CUdeviceptr, unsigned char, size_t, CUstream)                               \
    X(MemsetD16Async, , CUdeviceptr, unsigned short, size_t, CUstream)                             \
    X(MemsetD32Async, , CUdeviceptr, unsigned, size_t, CUstream)                                   \
    X(MemsetD2D8Async, , CUdeviceptr, size_t, unsigned char, size_t, size_t, CUstream)             \
    X(MemsetD2D16Async, , CUdeviceptr, size_t, unsigned short, size_t, size_t, CUstream)           \
    X(MemsetD2D32Async, , CUdeviceptr, size_t, unsigned, size_t, size_t, CUstream)                 \
    X(FuncGetAttribute, , int *, int, CUfunction)                                                  \
    X(FuncGetParamInfo, , CUfunction, size_t, size_t *, size_t *)                                  \
    X(KernelGetParamInfo, , CUkernel, size_t, size_t *, size_t *)                                  \
    X(KernelGetFunction, , CUfunction *, CUkernel)                                                 \
    X(ParamSetv, , CUfunction, int, void *, unsigned)                                              \
    X(GraphCreate, , CUgraph *, unsigned)                                                          \
    X(GraphDestroy, , CUgraph)                                                                     \
    X(GraphDestroyNode, , CUgraphNode)                                                             \
    X(GraphGetNodes, , CUgraph, CUgraphNode *, size_t *)                                           \
    X(GraphGetRootNodes, , CUgraph, CUgraphNode *, size_t *)                                       \
    X(GraphAddDependencies, , CUgraph, const CUgraphNode *, const CUgraphNode *, size_t)           \
    X(GraphNodeGetDependencies, , CUgraphNode, CUgraphNode *, size_t *)                            \
    X(GraphNodeGetDependentNodes, , CUgraphNode, CUgraphNode *, size_t *)                          \
    X(GraphNodeGetType, , CUgraphNode, int *)                                                      \
    X(GraphNodeFindInClone, , CUgraphNode *, CUgraphNode, CUgraph)                                 \
    X(GraphAddKernelNode, , CUgraphNode *, CUgraph, const CUgraphNode *, size_t,                   \
      const CUDA_KERNEL_NODE_PARAMS *)                                                             \
    X(GraphKernelNodeGetParams, , CUgraphNode, CUDA_KERNEL_NODE_PARAMS *)                          \
    X(GraphKernelNodeGetParams_v2, , CUgraphNode, CUDA_KERNEL_NODE_PARAMS *)                       \
    X(GraphKernelNodeSetParams, , CUgraphNode, const CUDA_KERNEL_NODE_PARAMS *)                    \
    X(GraphKernelNodeSetParams_v2, , CUgraphNode, const CUDA_KERNEL_NODE_PARAMS *)                 \
    X(GraphAddMemcpyNode, , CUgraphNode *, CUgraph, const CUgraphNode *, size_t,                   \
      const CUDA_MEMCPY3D *, CUcontext)                                                            \
    X(GraphAddMemsetNode, , CUgraphNode *, CUgraph, const CUgraphNode *, size_t,                   \
      const CUDA_MEMSET_NODE_PARAMS *, CUcontext)                                                  \
    X(GraphAddHostNode, , CUgraphNode *, CUgraph, const CUgraphNode *, size_t,                     \
      const CUDA_HOST_NODE_PARAMS *)                                                               \
    X(GraphEventRecordNodeGetEvent, , CUgraphNode, CUevent *)                                      \
    X(GraphEventWaitNodeGetEvent, , CUgraphNode, CUevent *)                                        \
    X(GraphBatchMemOpNodeGetParams, , CUgraphNode, CUDA_BATCH_MEM_OP_NODE_PARAMS *)                \
    X(GraphMemcpyNodeGetParams, , CUgraphNode, CUDA_MEMCPY3D *)                                    \
    X(GraphMemsetNodeGetParams, , CUgraphNode, CUDA_MEMSET_NODE_PARAMS *)                          \
    X(GraphMemcpyNodeSetParams, , CUgraphNode, const CUDA_MEMCPY3D *)                              \
    X(GraphMemsetNodeSetParams, , CUgraphNode, const CUDA_MEMSET_NODE_PARAMS *)                    \
    X(GraphAddChildGraphNode, , CUgraphNode *, CUgraph, const CUgraphNode *, size_t, CUgraph)      \
    X(GraphChildGraphNodeGetGraph, , CUgraphNode, CUgraph *)                                       \
    X(GraphExecChildGraphNodeSetParams, , CUgraphExec, CUgraphNode, CUgraph)
/* clang-format on */

#define DRIVER_CALL_ID(name, suffix, ...) DRIVER_##name,
enum driver_call {
    DRIVER_CALLS(DRIVER_CALL_ID) DRIVER_CALL_COUNT
};

#define DRIVER_CALL_TYPE(name, suffix, ...) typedef CUresult driver_##name##_fn(__VA_ARGS__);
DRIVER_CALLS(DRIVER_CALL_TYPE)

void *driver_function(enum driver_call call);

/* DRIVER(EventQuery, event) calls cuEventQuery. A call that the driver lacks is NOT_SUPPORTED. */
#define DRIVER(name, ...)                                                                     \
    ({                                                                                        \
        driver_##name##_fn *function_ = (driver_##name##_fn *)driver_function(DRIVER_##name); \
        function_ ? function_(__VA_ARGS__) : CUDA_ERROR_NOT_SUPPORTED;                        \
    })

/*
 * For a call that undoes one of ours. Its failure can be reported to nobody, and would leave memory
 * pinned or a thread in our context for good, so it is made a second time.
 */
#define DRIVER_UNDO(name, ...) ((void)(DRIVER(name, __VA_ARGS__) && DRIVER(name, __VA_ARGS__)))

/* The loaded driver's definition of a symbol, or NULL. */
void *driver_symbol(const char *name);
/* Empties the cache if the library that filled it is gone, and says whether it was. */
bool driver_check_unloaded(void);

/* The driver's own answer, cached; `otherwise` if it gives none. */
int driver_attribute(CUdevice device, int attribute, int otherwise);

struct pointer_facts {
    unsigned type; /* 0 for memory that the driver does not know */
    CUdeviceptr start;
    size_t size;
};
struct pointer_facts driver_pointer_facts(uintptr_t address);

#endif
