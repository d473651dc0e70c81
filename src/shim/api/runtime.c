/*
 * The runtime's three registration calls. Most runtimes ask the driver, where the shim meets them
 * anyway; these serve one that refuses by itself. Its error codes are the driver's.
 */
#include "os/symbols.h"
#include "shim/api/api.h"

struct rescue {
    CUresult (*in_driver)(const struct rescue *rescue, struct call *call);
    void *host;
    size_t size;
    unsigned flags;
    void **device;
};

/* Several runtimes can be loaded, each with a last error of its own. */
static CUresult call_runtime(const struct call *call, const char *name)
{
    CUresult (*function)(void *) = (CUresult(*)(void *))symbols_beside(call->real, name);

    return function ? function(NULL) : CUDA_SUCCESS;
}

static CUresult invoke_driver(void *unused, const void *arguments)
{
    const struct rescue *rescue = arguments;

    (void)unused;
    if (rescue->device)
        return DRIVER(MemHostGetDevicePointer, (CUdeviceptr *)(void *)rescue->device, rescue->host,
                      rescue->flags);
    if (rescue->size)
        return DRIVER(MemHostRegister, rescue->host, rescue->size, rescue->flags);
    return DRIVER(MemHostUnregister, rescue->host);
}

static CUresult serve_in_driver(struct call *call, struct rescue *rescue)
{
    struct call inner = {.arguments = rescue, .invoke = invoke_driver};

    /* The customary way to make a runtime set up its context. */
    if (!context_current())
        call_runtime(call, "cudaFree");

    call_inside = true;
    CUresult result = rescue->in_driver(rescue, &inner);
    call_inside = false;
    return result;
}

static CUresult serve(struct call *call, struct rescue *rescue)
{
    /* A refusal would overwrite an older pending error for good, so then the driver goes first. */
    bool pending = call_runtime(call, "cudaPeekAtLastError") != CUDA_SUCCESS;

    if (pending && !serve_in_driver(call, rescue))
        return CUDA_SUCCESS;

    unsigned calls = api_registration_calls();
    CUresult result = call_forward(call);
    if (calls != api_registration_calls() ||
        !(is_refusal(result) || result == CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED) ||
        !driver_function(DRIVER_CtxGetCurrent))
        return result;

    result = serve_in_driver(call, rescue);
    if (!result)
        call_runtime(call, "cudaGetLastError");
    return result;
}

static CUresult register_in_driver(const struct rescue *rescue, struct call *call)
{
    return api_register(call, rescue->host, rescue->size, rescue->flags);
}

static CUresult unregister_in_driver(const struct rescue *rescue, struct call *call)
{
    return api_unregister(call, rescue->host);
}

static CUresult point_in_driver(const struct rescue *rescue, struct call *call)
{
    return api_device_pointer(call, (CUdeviceptr *)(void *)rescue->device, rescue->host,
                              rescue->flags);
}

/* Arguments that no driver would take are the runtime's to refuse, with this code. */
static CUresult refuse(struct call *call)
{
    CUresult result = call_forward(call);

    return is_refusal(result) ? CUDA_ERROR_INVALID_VALUE : result;
}

CUresult api_runtime_register(struct call *call, void *host, size_t size, unsigned flags)
{
    return size ? serve(call, &(struct rescue){register_in_driver, host, size, flags, NULL})
                : refuse(call);
}

CUresult api_runtime_unregister(struct call *call, void *host)
{
    return serve(call, &(struct rescue){unregister_in_driver, host, 0, 0, NULL});
}

CUresult api_runtime_device_pointer(struct call *call, void **device, void *host, unsigned flags)
{
    return device ? serve(call, &(struct rescue){point_in_driver, host, 0, flags, device})
                  : refuse(call);
}
