#include "runtime.h"

#include "shim/gpu/abi.h"

#include <dlfcn.h>

static enum runtime_style style;
static int call_count;
static __thread int last_error;

static struct {
    CUresult (*init)(unsigned);
    CUresult (*retain)(CUcontext *, CUdevice);
    CUresult (*get_current)(CUcontext *);
    CUresult (*set_current)(CUcontext);
    CUresult (*host_register)(void *, size_t, unsigned);
    CUresult (*host_unregister)(void *);
    CUresult (*get_device_pointer)(void **, void *, unsigned);
} driver;

void runtime_set_style(enum runtime_style new_style)
{
    style = new_style;
}

int runtime_call_count(void)
{
    return call_count;
}

static void *find(void *library, const char *symbol, const char *name, int version)
{
    if (style != RUNTIME_USES_PROC_ADDRESS)
        return dlsym(library, symbol);
    void *function = NULL;
    CUresult (*lookup)(const char *, void **, int, uint64_t, int *) =
        dlsym(library, "cuGetProcAddress_v2");
    lookup(name, &function, version, 0, NULL);
    return function;
}

/* The runtime loads the driver and makes a context at the first call that needs one. */
static int start(void)
{
    if (!driver.init) {
        void *library = dlopen("libcuda.so.1", RTLD_NOW);
        if (!library)
            return CUDA_ERROR_NO_DEVICE;
        driver.init = find(library, "cuInit", "cuInit", 2000);
        driver.retain = find(library, "cuDevicePrimaryCtxRetain", "cuDevicePrimaryCtxRetain", 7000);
        driver.get_current = find(library, "cuCtxGetCurrent", "cuCtxGetCurrent", 4000);
        driver.set_current = find(library, "cuCtxSetCurrent", "cuCtxSetCurrent", 4000);
        driver.host_register = find(library, "cuMemHostRegister_v2", "cuMemHostRegister", 6050);
        driver.host_unregister = find(library, "cuMemHostUnregister", "cuMemHostUnregister", 4000);
        driver.get_device_pointer =
            find(library, "cuMemHostGetDevicePointer_v2", "cuMemHostGetDevicePointer", 3020);
    }
    CUcontext context = NULL;
    CUresult result = driver.init(0);
    if (result == CUDA_SUCCESS)
        result = driver.get_current(&context);
    if (result == CUDA_SUCCESS && !context)
        result = driver.retain(&context, 0);
    return result == CUDA_SUCCESS ? driver.set_current(context) : result;
}

static int finish(int result)
{
    call_count++;
    if (result)
        last_error = result;
    return result;
}

static int start_or_refuse(int refusal)
{
    int result = start();
    return result == CUDA_SUCCESS && style == RUNTIME_REFUSES ? refusal : result;
}

int cudaSetDevice(int device)
{
    return finish(device ? RUNTIME_INVALID_DEVICE : start());
}

int cudaFree(void *memory)
{
    return finish(memory ? CUDA_ERROR_INVALID_VALUE : start());
}

int cudaPeekAtLastError(void)
{
    return finish(last_error);
}

int cudaGetLastError(void)
{
    int error = finish(last_error);
    last_error = 0;
    return error;
}

int cudaHostRegister(void *host, size_t size, unsigned flags)
{
    int result = start_or_refuse(CUDA_ERROR_NOT_SUPPORTED);
    return finish(result ? result : driver.host_register(host, size, flags));
}

int cudaHostUnregister(void *host)
{
    int result = start_or_refuse(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
    return finish(result ? result : driver.host_unregister(host));
}

int cudaHostGetDevicePointer(void **device, void *host, unsigned flags)
{
    int result = start_or_refuse(CUDA_ERROR_INVALID_VALUE);
    return finish(result ? result : driver.get_device_pointer(device, host, flags));
}
