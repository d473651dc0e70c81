/*
 * A driver that lies and crashes, to show that the tools notice. Like a board model it replaces a
 * few calls, and leaves the rest to the library that it finds as libcuda-real.so.1.
 */
#include <stdlib.h>

#include "shim/gpu/abi.h"

CUresult cuMemcpyDtoHAsync_v2(void *host, CUdeviceptr device, size_t size, CUstream stream)
{
    (void)host, (void)device, (void)size, (void)stream;
    return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **block, size_t size, unsigned flags)
{
    (void)block, (void)size, (void)flags;
    abort();
}
