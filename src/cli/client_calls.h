/*
 * The driver calls that the tools and tests make, one row each: member name, which exported
 * form it binds, and parameters. A member takes the form of CUDA 13 where that matters; an older
 * signature has a row of its own that ends in _v1.
 */
#ifndef PINSHIM_CLI_CLIENT_CALLS_H
#define PINSHIM_CLI_CLIENT_CALLS_H

#define CLIENT_GRID unsigned, unsigned, unsigned, unsigned, unsigned, unsigned
#define CLIENT_NEW_NODE CUgraphNode *, CUgraph, const CUgraphNode *, size_t

/* clang-format off */
#define CLIENT_CALLS(X) \
    /* Devices and contexts */ \
    X(Init, AS_NAMED, (unsigned)) \
    X(DriverGetVersion, AS_NAMED, (int *)) \
    X(GetErrorName, AS_NAMED, (CUresult, const char **)) \
    X(GetErrorString, AS_NAMED, (CUresult, const char **)) \
    X(GetProcAddress, V2, (const char *, void **, int, uint64_t, int *)) \
    X(GetProcAddress_v1, V1, (const char *, void **, int, uint64_t)) \
    X(DeviceGet, AS_NAMED, (CUdevice *, int)) \
    X(DeviceGetCount, AS_NAMED, (int *)) \
    X(DeviceGetName, AS_NAMED, (char *, int, CUdevice)) \
    X(DeviceGetAttribute, AS_NAMED, (int *, int, CUdevice)) \
    X(DeviceTotalMem, V2, (size_t *, CUdevice)) \
    X(DevicePrimaryCtxRetain, AS_NAMED, (CUcontext *, CUdevice)) \
    X(DevicePrimaryCtxRelease, V2_OR_V1, (CUdevice)) \
    X(DevicePrimaryCtxReset, V2_OR_V1, (CUdevice)) \
    X(DevicePrimaryCtxSetFlags, V2_OR_V1, (CUdevice, unsigned)) \
    X(DevicePrimaryCtxGetState, AS_NAMED, (CUdevice, unsigned *, int *)) \
    X(CtxCreate, V2, (CUcontext *, unsigned, CUdevice)) \
    X(CtxDestroy, V2, (CUcontext)) \
    X(CtxGetCurrent, AS_NAMED, (CUcontext *)) \
    X(CtxSetCurrent, AS_NAMED, (CUcontext)) \
    X(CtxPushCurrent, V2, (CUcontext)) \
    X(CtxPopCurrent, V2, (CUcontext *)) \
    X(CtxGetDevice, AS_NAMED, (CUdevice *)) \
    X(CtxGetFlags, AS_NAMED, (unsigned *)) \
    X(CtxSynchronize, AS_NAMED, (void)) \
    X(CtxSynchronize_v2, AS_NAMED, (CUcontext)) \
    X(GreenCtxDestroy, AS_NAMED, (CUgreenCtx)) \
    /* Streams, events and callbacks */ \
    X(StreamCreate, AS_NAMED, (CUstream *, unsigned)) \
    X(StreamDestroy, V2, (CUstream)) \
    X(StreamSynchronize, AS_NAMED, (CUstream)) \
    X(StreamQuery, AS_NAMED, (CUstream)) \
    X(StreamGetCtx, AS_NAMED, (CUstream, CUcontext *)) \
    X(StreamGetFlags, AS_NAMED, (CUstream, unsigned *)) \
    X(StreamWaitEvent, AS_NAMED, (CUstream, CUevent, unsigned)) \
    X(StreamAddCallback, AS_NAMED, (CUstream, CUstreamCallback, void *, unsigned)) \
    X(LaunchHostFunc, AS_NAMED, (CUstream, CUhostFn, void *)) \
    X(EventCreate, AS_NAMED, (CUevent *, unsigned)) \
    X(EventDestroy, V2, (CUevent)) \
    X(EventRecord, AS_NAMED, (CUevent, CUstream)) \
    X(EventRecordWithFlags, AS_NAMED, (CUevent, CUstream, unsigned)) \
    X(IpcGetEventHandle, AS_NAMED, (CUipcEventHandle *, CUevent)) \
    X(IpcOpenEventHandle, AS_NAMED, (CUevent *, CUipcEventHandle)) \
    X(EventSynchronize, AS_NAMED, (CUevent)) \
    X(EventQuery, AS_NAMED, (CUevent)) \
    X(EventElapsedTime, AS_NAMED, (float *, CUevent, CUevent)) \
    /* Modules and launches */ \
    X(ModuleLoadData, AS_NAMED, (CUmodule *, const void *)) \
    X(ModuleUnload, AS_NAMED, (CUmodule)) \
    X(ModuleGetFunction, AS_NAMED, (CUfunction *, CUmodule, const char *)) \
    X(FuncGetParamInfo, AS_NAMED, (CUfunction, size_t, size_t *, size_t *)) \
    X(LibraryLoadData, AS_NAMED, (void **, const void *, void *, void **, unsigned, void *, \
      void **, unsigned)) \
    X(LibraryUnload, AS_NAMED, (void *)) \
    X(LibraryGetKernel, AS_NAMED, (CUkernel *, void *, const char *)) \
    X(KernelGetFunction, AS_NAMED, (CUfunction *, CUkernel)) \
    X(LaunchKernel, AS_NAMED, (CUfunction, CLIENT_GRID, unsigned, CUstream, void **, void **)) \
    X(LaunchKernelEx, AS_NAMED, (const CUlaunchConfig *, CUfunction, void **, void **)) \
    X(LaunchCooperativeKernel, AS_NAMED, (CUfunction, CLIENT_GRID, unsigned, CUstream, void **)) \
    X(LaunchCooperativeKernelMultiDevice, AS_NAMED, (CUDA_LAUNCH_PARAMS *, unsigned, unsigned)) \
    X(FuncSetBlockShape, AS_NAMED, (CUfunction, int, int, int)) \
    X(ParamSetSize, AS_NAMED, (CUfunction, unsigned)) \
    X(ParamSetv, AS_NAMED, (CUfunction, int, void *, unsigned)) \
    X(ParamSeti, AS_NAMED, (CUfunction, int, unsigned)) \
    X(Launch, AS_NAMED, (CUfunction)) \
    X(LaunchGrid, AS_NAMED, (CUfunction, int, int)) \
    X(LaunchGridAsync, AS_NAMED, (CUfunction, int, int, CUstream)) \
    /* Memory and pointer queries */ \
    X(MemGetInfo, V2, (size_t *, size_t *)) \
    X(MemAlloc, V2, (CUdeviceptr *, size_t)) \
    X(MemAllocPitch, V2, (CUdeviceptr *, size_t *, size_t, size_t, unsigned)) \
    X(MemAllocManaged, AS_NAMED, (CUdeviceptr *, size_t, unsigned)) \
    X(MemAllocAsync, AS_NAMED, (CUdeviceptr *, size_t, CUstream)) \
    X(MemFree, V2, (CUdeviceptr)) \
    X(MemFreeAsync, AS_NAMED, (CUdeviceptr, CUstream)) \
    X(MemAllocHost, V2, (void **, size_t)) \
    X(MemHostAlloc, AS_NAMED, (void **, size_t, unsigned)) \
    X(MemFreeHost, AS_NAMED, (void *)) \
    X(MemHostRegister, V2, (void *, size_t, unsigned)) \
    X(MemHostRegister_v1, V1, (void *, size_t, unsigned)) \
    X(MemHostUnregister, AS_NAMED, (void *)) \
    X(MemHostGetDevicePointer, V2, (CUdeviceptr *, void *, unsigned)) \
    X(MemHostGetFlags, AS_NAMED, (unsigned *, void *)) \
    X(MemGetAddressRange, V2, (CUdeviceptr *, size_t *, CUdeviceptr)) \
    X(MemRangeGetAttribute, AS_NAMED, (void *, size_t, int, CUdeviceptr, size_t)) \
    X(MemRangeGetAttributes, AS_NAMED, (void **, size_t *, int *, size_t, CUdeviceptr, size_t)) \
    X(PointerGetAttribute, AS_NAMED, (void *, int, CUdeviceptr)) \
    X(PointerGetAttributes, AS_NAMED, (unsigned, int *, void **, CUdeviceptr)) \
    X(PointerSetAttribute, AS_NAMED, (const void *, int, CUdeviceptr)) \
    X(IpcGetMemHandle, AS_NAMED, (void *, CUdeviceptr)) \
    X(Array3DCreate, V2, (CUarray *, const CUDA_ARRAY3D_DESCRIPTOR *)) \
    X(Array3DGetDescriptor, V2, (CUDA_ARRAY3D_DESCRIPTOR *, CUarray)) \
    X(ArrayDestroy, AS_NAMED, (CUarray)) \
    /* Copies */ \
    X(Memcpy, AS_NAMED, (CUdeviceptr, CUdeviceptr, size_t)) \
    X(MemcpyAsync, AS_NAMED, (CUdeviceptr, CUdeviceptr, size_t, CUstream)) \
    X(MemcpyHtoD, V2, (CUdeviceptr, const void *, size_t)) \
    X(MemcpyHtoDAsync, V2, (CUdeviceptr, const void *, size_t, CUstream)) \
    X(MemcpyDtoH, V2, (void *, CUdeviceptr, size_t)) \
    X(MemcpyDtoHAsync, V2, (void *, CUdeviceptr, size_t, CUstream)) \
    X(MemcpyDtoD, V2, (CUdeviceptr, CUdeviceptr, size_t)) \
    X(MemcpyDtoDAsync, V2, (CUdeviceptr, CUdeviceptr, size_t, CUstream)) \
    X(MemcpyPeer, AS_NAMED, (CUdeviceptr, CUcontext, CUdeviceptr, CUcontext, size_t)) \
    X(MemcpyPeerAsync, AS_NAMED, (CUdeviceptr, CUcontext, CUdeviceptr, CUcontext, size_t, \
      CUstream)) \
    X(MemcpyHtoA, V2, (CUarray, size_t, const void *, size_t)) \
    X(MemcpyHtoAAsync, V2, (CUarray, size_t, const void *, size_t, CUstream)) \
    X(MemcpyAtoH, V2, (void *, CUarray, size_t, size_t)) \
    X(MemcpyAtoHAsync, V2, (void *, CUarray, size_t, size_t, CUstream)) \
    X(MemcpyDtoA, V2, (CUarray, size_t, CUdeviceptr, size_t)) \
    X(MemcpyAtoD, V2, (CUdeviceptr, CUarray, size_t, size_t)) \
    X(Memcpy2D, V2, (const CUDA_MEMCPY2D *)) \
    X(Memcpy2DUnaligned, V2, (const CUDA_MEMCPY2D *)) \
    X(Memcpy2DAsync, V2, (const CUDA_MEMCPY2D *, CUstream)) \
    X(Memcpy3D, V2, (const CUDA_MEMCPY3D *)) \
    X(Memcpy3DAsync, V2, (const CUDA_MEMCPY3D *, CUstream)) \
    X(Memcpy3DPeer, AS_NAMED, (const CUDA_MEMCPY3D_PEER *)) \
    X(Memcpy3DPeerAsync, AS_NAMED, (const CUDA_MEMCPY3D_PEER *, CUstream)) \
    X(MemcpyBatchAsync, V2, (CUdeviceptr *, CUdeviceptr *, size_t *, size_t, \
      CUmemcpyAttributes *, size_t *, size_t, CUstream)) \
    X(MemcpyBatchAsync_v1, V1, (CUdeviceptr *, CUdeviceptr *, size_t *, size_t, \
      CUmemcpyAttributes *, size_t *, size_t, size_t *, CUstream)) \
    X(Memcpy3DBatchAsync, V2, (size_t, CUDA_MEMCPY3D_BATCH_OP *, unsigned long long, CUstream)) \
    X(Memcpy3DBatchAsync_v1, V1, (size_t, CUDA_MEMCPY3D_BATCH_OP *, size_t *, unsigned long long, \
      CUstream)) \
    /* Memsets and stream memory operations */ \
    X(MemsetD8, V2, (CUdeviceptr, unsigned char, size_t)) \
    X(MemsetD16, V2, (CUdeviceptr, unsigned short, size_t)) \
    X(MemsetD32, V2, (CUdeviceptr, unsigned, size_t)) \
    X(MemsetD2D8, V2, (CUdeviceptr, size_t, unsigned char, size_t, size_t)) \
    X(MemsetD2D16, V2, (CUdeviceptr, size_t, unsigned short, size_t, size_t)) \
    X(MemsetD2D32, V2, (CUdeviceptr, size_t, unsigned, size_t, size_t)) \
    X(MemsetD8Async, AS_NAMED, (CUdeviceptr, unsigned char, size_t, CUstream)) \
    X(MemsetD16Async, AS_NAMED, (CUdeviceptr, unsigned short, size_t, CUstream)) \
    X(MemsetD32Async, AS_NAMED, (CUdeviceptr, unsigned, size_t, CUstream)) \
    X(MemsetD2D8Async, AS_NAMED, (CUdeviceptr, size_t, unsigned char, size_t, size_t, CUstream)) \
    X(MemsetD2D16Async, AS_NAMED, (CUdeviceptr, size_t, unsigned short, size_t, size_t, \
      CUstream)) \
    X(MemsetD2D32Async, AS_NAMED, (CUdeviceptr, size_t, unsigned, size_t, size_t, CUstream)) \
    X(StreamWaitValue32, V2_OR_V1, (CUstream, CUdeviceptr, uint32_t, unsigned)) \
    X(StreamWaitValue64, V2_OR_V1, (CUstream, CUdeviceptr, uint64_t, unsigned)) \
    X(StreamWriteValue32, V2_OR_V1, (CUstream, CUdeviceptr, uint32_t, unsigned)) \
    X(StreamWriteValue64, V2_OR_V1, (CUstream, CUdeviceptr, uint64_t, unsigned)) \
    X(StreamBatchMemOp, V2_OR_V1, (CUstream, unsigned, CUstreamBatchMemOpParams *, unsigned)) \
    /* Textures */ \
    X(TexObjectCreate, AS_NAMED, (CUtexObject *, const CUDA_RESOURCE_DESC *, const void *, \
      const void *)) \
    X(TexObjectGetResourceDesc, AS_NAMED, (CUDA_RESOURCE_DESC *, CUtexObject)) \
    X(TexObjectDestroy, AS_NAMED, (CUtexObject)) \
    X(TexRefCreate, AS_NAMED, (void **)) \
    X(TexRefDestroy, AS_NAMED, (void *)) \
    X(TexRefSetAddress, V2, (size_t *, void *, CUdeviceptr, size_t)) \
    X(TexRefSetAddress2D_v3, AS_NAMED, (void *, const void *, CUdeviceptr, size_t)) \
    X(TexRefGetAddress, V2, (CUdeviceptr *, void *)) \
    /* Capture and graphs */ \
    X(StreamBeginCapture, V2, (CUstream, int)) \
    X(StreamBeginCapture_v1, V1, (CUstream)) \
    X(StreamEndCapture, AS_NAMED, (CUstream, CUgraph *)) \
    X(StreamIsCapturing, AS_NAMED, (CUstream, int *)) \
    X(ThreadExchangeStreamCaptureMode, AS_NAMED, (int *)) \
    X(GraphCreate, AS_NAMED, (CUgraph *, unsigned)) \
    X(GraphClone, AS_NAMED, (CUgraph *, CUgraph)) \
    X(GraphDestroy, AS_NAMED, (CUgraph)) \
    X(GraphGetNodes, AS_NAMED, (CUgraph, CUgraphNode *, size_t *)) \
    X(GraphGetRootNodes, AS_NAMED, (CUgraph, CUgraphNode *, size_t *)) \
    X(GraphAddDependencies, AS_NAMED, (CUgraph, const CUgraphNode *, const CUgraphNode *, \
      size_t)) \
    X(GraphNodeGetType, AS_NAMED, (CUgraphNode, int *)) \
    X(GraphNodeFindInClone, AS_NAMED, (CUgraphNode *, CUgraphNode, CUgraph)) \
    X(GraphDestroyNode, AS_NAMED, (CUgraphNode)) \
    X(GraphInstantiate, V2_OR_V1, (CUgraphExec *, CUgraph, CUgraphNode *, char *, size_t)) \
    X(GraphInstantiateWithFlags, AS_NAMED, (CUgraphExec *, CUgraph, unsigned long long)) \
    X(GraphExecUpdate, AS_NAMED, (CUgraphExec, CUgraph, CUgraphNode *, int *)) \
    X(GraphExecUpdate_v2, AS_NAMED, (CUgraphExec, CUgraph, void *)) \
    X(GraphExecChildGraphNodeSetParams, AS_NAMED, (CUgraphExec, CUgraphNode, CUgraph)) \
    X(GraphExecDestroy, AS_NAMED, (CUgraphExec)) \
    X(GraphLaunch, AS_NAMED, (CUgraphExec, CUstream)) \
    X(GraphAddEmptyNode, AS_NAMED, (CLIENT_NEW_NODE)) \
    X(GraphAddChildGraphNode, AS_NAMED, (CLIENT_NEW_NODE, CUgraph)) \
    X(GraphChildGraphNodeGetGraph, AS_NAMED, (CUgraphNode, CUgraph *)) \
    X(GraphAddMemcpyNode, AS_NAMED, (CLIENT_NEW_NODE, const CUDA_MEMCPY3D *, CUcontext)) \
    X(GraphMemcpyNodeGetParams, AS_NAMED, (CUgraphNode, CUDA_MEMCPY3D *)) \
    X(GraphMemcpyNodeSetParams, AS_NAMED, (CUgraphNode, const CUDA_MEMCPY3D *)) \
    X(GraphExecMemcpyNodeSetParams, AS_NAMED, (CUgraphExec, CUgraphNode, const CUDA_MEMCPY3D *, \
      CUcontext)) \
    X(GraphAddMemsetNode, AS_NAMED, (CLIENT_NEW_NODE, const CUDA_MEMSET_NODE_PARAMS *, \
      CUcontext)) \
    X(GraphMemsetNodeGetParams, AS_NAMED, (CUgraphNode, CUDA_MEMSET_NODE_PARAMS *)) \
    X(GraphMemsetNodeSetParams, AS_NAMED, (CUgraphNode, const CUDA_MEMSET_NODE_PARAMS *)) \
    X(GraphExecMemsetNodeSetParams, AS_NAMED, (CUgraphExec, CUgraphNode, \
      const CUDA_MEMSET_NODE_PARAMS *, CUcontext)) \
    X(GraphAddBatchMemOpNode, AS_NAMED, (CLIENT_NEW_NODE, const CUDA_BATCH_MEM_OP_NODE_PARAMS *)) \
    X(GraphBatchMemOpNodeGetParams, AS_NAMED, (CUgraphNode, CUDA_BATCH_MEM_OP_NODE_PARAMS *)) \
    X(GraphBatchMemOpNodeSetParams, AS_NAMED, (CUgraphNode, \
      const CUDA_BATCH_MEM_OP_NODE_PARAMS *)) \
    X(GraphExecBatchMemOpNodeSetParams, AS_NAMED, (CUgraphExec, CUgraphNode, \
      const CUDA_BATCH_MEM_OP_NODE_PARAMS *)) \
    X(GraphAddHostNode, AS_NAMED, (CLIENT_NEW_NODE, const CUDA_HOST_NODE_PARAMS *)) \
    X(GraphHostNodeGetParams, AS_NAMED, (CUgraphNode, CUDA_HOST_NODE_PARAMS *)) \
    X(GraphHostNodeSetParams, AS_NAMED, (CUgraphNode, const CUDA_HOST_NODE_PARAMS *)) \
    X(GraphExecHostNodeSetParams, AS_NAMED, (CUgraphExec, CUgraphNode, \
      const CUDA_HOST_NODE_PARAMS *)) \
    X(GraphAddKernelNode, AS_NAMED, (CLIENT_NEW_NODE, const struct client_kernel_node *)) \
    X(GraphKernelNodeGetParams, AS_NAMED, (CUgraphNode, struct client_kernel_node *)) \
    X(GraphKernelNodeSetParams, AS_NAMED, (CUgraphNode, const struct client_kernel_node *)) \
    X(GraphExecKernelNodeSetParams, AS_NAMED, (CUgraphExec, CUgraphNode, const struct \
      client_kernel_node *)) \
    X(GraphAddKernelNode_v2, AS_NAMED, (CLIENT_NEW_NODE, const CUDA_KERNEL_NODE_PARAMS *)) \
    X(GraphKernelNodeGetParams_v2, AS_NAMED, (CUgraphNode, CUDA_KERNEL_NODE_PARAMS *)) \
    X(GraphAddNode, V2, (CUgraphNode *, CUgraph, const CUgraphNode *, const void *, size_t, \
      CUgraphNodeParams *)) \
    X(GraphAddNode_v1, V1, (CLIENT_NEW_NODE, CUgraphNodeParams *)) \
    X(GraphNodeSetParams, AS_NAMED, (CUgraphNode, CUgraphNodeParams *)) \
    X(GraphExecNodeSetParams, AS_NAMED, (CUgraphExec, CUgraphNode, CUgraphNodeParams *))
/* clang-format on */

#endif
