/* Stands for a Python extension: linked to its own runtime, and opened RTLD_LOCAL. */
#include "runtime.h"

/* The volatile results keep the return address inside this library. */
static int host_register(void *start, size_t size, unsigned flags)
{
    volatile int result = cudaHostRegister(start, size, flags);
    return result;
}

static int host_unregister(void *start)
{
    volatile int result = cudaHostUnregister(start);
    return result;
}

static int get_device_pointer(void **device, void *host, unsigned flags)
{
    volatile int result = cudaHostGetDevicePointer(device, host, flags);
    return result;
}

static int host_register_by_tail_call(void *start, size_t size, unsigned flags)
{
    return cudaHostRegister(start, size, flags);
}

const struct runtime_user runtime_user = {
    .set_style = runtime_set_style,
    .call_count = runtime_call_count,
    .set_device = cudaSetDevice,
    .get_last_error = cudaGetLastError,
    .host_register = host_register,
    .host_register_by_tail_call = host_register_by_tail_call,
    .host_unregister = host_unregister,
    .get_device_pointer = get_device_pointer,
};
