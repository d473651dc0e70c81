#include "driver.h"

#include "shim/gpu/abi.h"

#include <stdbool.h>
#include <string.h>

#define CONTEXT ((CUcontext)0x1000)
#define RECORD(label, ...) (last_call = (struct fake_call){label, {__VA_ARGS__}}, CUDA_SUCCESS)

/* The second build has its code elsewhere, so a pointer kept from the first one cannot work. */
#if FAKE_BUILD == 2
__asm__(".pushsection .text\n.fill 16384, 1, 0\n.popsection");
#endif

static __thread struct fake_call last_call;

const struct fake_call *fake_last_call(void)
{
    return &last_call;
}

CUresult cuInit(unsigned flags)
{
    return flags ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
    *context = CONTEXT;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    *device = 0;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(CUcontext context)
{
    return context == CONTEXT ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuCtxPopCurrent_v2(CUcontext *context)
{
    return context ? cuCtxGetCurrent(context) : CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void)
{
    return RECORD(__func__, 0);
}

CUresult cuCtxSynchronize_v2(CUcontext context)
{
    return RECORD(__func__, (uintptr_t)context);
}

/* The compute capability tells the two builds apart. */
CUresult cuDeviceGetAttribute(int *value, int attribute, CUdevice device)
{
    *value = attribute == CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY ||
             attribute == CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING;
    if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
        *value = FAKE_BUILD;
    return device ? CUDA_ERROR_INVALID_DEVICE : CUDA_SUCCESS;
}

CUresult cuMemHostRegister_v2(void *start, size_t size, unsigned flags)
{
    (void)start, (void)size, (void)flags;
    return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuMemHostUnregister(void *start)
{
    return start ? CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemHostGetFlags(const unsigned *flags, void *host)
{
    (void)flags, (void)host;
    return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuPointerGetAttribute(void *value, int attribute, CUdeviceptr pointer)
{
    (void)value, (void)attribute, (void)pointer;
    return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemcpyHtoD(unsigned destination, const void *source, unsigned size)
{
    return RECORD(__func__, destination, (uintptr_t)source, size);
}

#define DEFINE_UPLOAD(name)                                                 \
    CUresult name(CUdeviceptr destination, const void *source, size_t size) \
    {                                                                       \
        return RECORD(__func__, destination, (uintptr_t)source, size);      \
    }

DEFINE_UPLOAD(cuMemcpyHtoD_v2)
DEFINE_UPLOAD(cuMemcpyHtoD_v2_ptds)
static DEFINE_UPLOAD(unexported_upload)

#define DEFINE_STREAM_WAIT(name)                    \
    CUresult name(CUstream stream)                  \
    {                                               \
        return RECORD(__func__, (uintptr_t)stream); \
    }

    DEFINE_STREAM_WAIT(cuStreamSynchronize) DEFINE_STREAM_WAIT(cuStreamSynchronize_ptsz)

        CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void *argument)
{
    function(argument);
    return RECORD(__func__, (uintptr_t)stream);
}

CUresult cuLaunchHostFunc_v2(CUstream stream, CUhostFn function, void *argument, unsigned mode)
{
    function(argument);
    return RECORD(__func__, (uintptr_t)stream, mode);
}

static CUresult future(uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t e, uint64_t f,
                       uint64_t g, uint64_t h, uint64_t i, uint64_t j)
{
    return RECORD(__func__, a, b, c, d, e, f, g, h, i, j);
}

CUresult cuGetProcAddress(const char *name, void **function, int version, uint64_t flags);
CUresult cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags,
                             int *status);

/* Oldest first: the last row that fits is the answer. */
static const struct {
    const char *name;
    int version;
    void *function, *per_thread;
} forms[] = {
    {"cuInit", 2000, cuInit, NULL},
    {"cuGetProcAddress", 11030, cuGetProcAddress, NULL},
    {"cuGetProcAddress", 12000, cuGetProcAddress_v2, NULL},
    {"cuMemHostRegister", 6050, cuMemHostRegister_v2, NULL},
    {"cuMemHostUnregister", 4000, cuMemHostUnregister, NULL},
    {"cuMemcpyHtoD", 2000, cuMemcpyHtoD, NULL},
    {"cuMemcpyHtoD", 3020, unexported_upload, NULL},
    {"cuMemcpyHtoD", 7000, unexported_upload, cuMemcpyHtoD_v2_ptds},
    {"cuMemcpyHtoD", FUTURE_VERSION, future, NULL},
    {"cuStreamSynchronize", 2000, cuStreamSynchronize, NULL},
    {"cuStreamSynchronize", 7000, cuStreamSynchronize, cuStreamSynchronize_ptsz},
    {"cuStreamSynchronize", FUTURE_VERSION, future, NULL},
    {"cuLaunchHostFunc", 10000, cuLaunchHostFunc, NULL},
    {"cuLaunchHostFunc", 13010, cuLaunchHostFunc_v2, NULL},
    {"cuCtxSynchronize", 2000, cuCtxSynchronize, NULL},
    {"cuCtxSynchronize", 13000, cuCtxSynchronize_v2, NULL},
};

CUresult cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags,
                             int *status)
{
    if (!name || !function)
        return CUDA_ERROR_INVALID_VALUE;
    bool per_thread = flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
    *function = NULL;
    for (size_t i = 0; i < sizeof forms / sizeof forms[0]; i++)
        if (strcmp(name, forms[i].name) == 0 && version >= forms[i].version)
            *function = per_thread && forms[i].per_thread ? forms[i].per_thread : forms[i].function;
    if (status)
        *status = *function == NULL;
    return CUDA_SUCCESS;
}

CUresult cuGetProcAddress(const char *name, void **function, int version, uint64_t flags)
{
    CUresult result = cuGetProcAddress_v2(name, function, version, flags, NULL);
    return result == CUDA_SUCCESS && !*function ? CUDA_ERROR_NOT_FOUND : result;
}
