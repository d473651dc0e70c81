/* The CUDA side of the programs in this folder, which differ in the runtime around it. */
#include "round.h"

#include "cli/kernels.h"

static CUresult start(CUcontext *context, struct kernels *kernels)
{
    CUresult result = client_load() ? cu.Init(0) : CUDA_ERROR_NO_DEVICE;
    if (!result)
        result = cu.DevicePrimaryCtxRetain(context, 0);
    if (!result)
        result = cu.CtxSetCurrent(*context);
    return result ? result : kernels_load(kernels);
}

static CUresult add_one(CUfunction kernel, void *bytes, size_t size)
{
    CUdeviceptr device;
    CUresult result = cu.MemHostGetDevicePointer(&device, bytes, 0);
    if (!result)
        result = kernel_launch(kernel, NULL, device, device, size / ROUND_STRIDE, ROUND_STRIDE, 1);
    return result ? result : cu.CtxSynchronize();
}

int gpu_round(void *bytes, size_t size)
{
    static CUcontext context;
    static struct kernels kernels;

    /* A goroutine may come back on another thread. */
    CUresult result = context ? cu.CtxSetCurrent(context) : start(&context, &kernels);
    if (!result)
        result = cu.MemHostRegister(bytes, size, CU_MEMHOSTREGISTER_DEVICEMAP);
    if (!result)
        result = add_one(kernels.add_u8, bytes, size);
    return result ? result : cu.MemHostUnregister(bytes);
}

int Java_Rounds_gpuRound(void *environment, void *class, int64_t address, int64_t size)
{
    (void)environment;
    (void)class;
    return gpu_round((void *)address, (size_t)size);
}
