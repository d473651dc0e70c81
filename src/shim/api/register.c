/* Registering and unregistering, the device pointer, and the calls that must not free a range. */
#include "shim/api/api.h"
#include "shim/registry/translation.h"

static THREAD_LOCAL unsigned registration_calls;

unsigned api_registration_calls(void)
{
    return registration_calls;
}

CUresult api_register(struct call *call, void *host, size_t size, unsigned flags)
{
    registration_calls++;
    return registry_register((uintptr_t)host, size, flags, call_original(call));
}

CUresult api_unregister(struct call *call, void *host)
{
    registration_calls++;

    CUresult result = registry_unregister((uintptr_t)host, call_original(call));
    if (!result)
        work_awaited();
    return result;
}

/* A device address is taken too, and gives itself: CUDA.jl 3.4 to 3.7.0 pass one. */
static CUresult find_device_pointer(struct call *call, CUdeviceptr *device, uintptr_t address,
                                    unsigned flags, struct range_lookup seen)
{

    if (seen.what == RANGE_RESCUED) {
        if (!context_is_present())
            return CUDA_ERROR_INVALID_CONTEXT;
        if (!device || flags)
            return CUDA_ERROR_INVALID_VALUE;
        if (!seen.device)
            return registry_device_pointer(address, device);
        *device = seen.device + (address - seen.start);
        return CUDA_SUCCESS;
    }
    if (seen.what == RANGE_NONE && registry_conceals(address))
        return CUDA_ERROR_INVALID_VALUE;

    CUresult result = call_forward(call);
    return result == CUDA_ERROR_NOT_SUPPORTED ? CUDA_ERROR_INVALID_VALUE : result;
}

CUresult api_device_pointer(struct call *call, CUdeviceptr *device, void *host, unsigned flags)
{
    struct range_lookup seen = table_peek((uintptr_t)host);
    CUresult result = find_device_pointer(call, device, (uintptr_t)host, flags, seen);

    registration_calls++;
    if (result || seen.was_asked)
        return result;
    translation_note((uintptr_t)host, TRAIT_TOLD | TRAIT_ASKED);
    if (seen.what == RANGE_RESCUED)
        table_note_asked((uintptr_t)host);
    return result;
}

CUresult api_free(struct call *call, uintptr_t address)
{
    if (table_peek(address).what == RANGE_RESCUED || registry_conceals(address))
        return CUDA_ERROR_INVALID_VALUE;
    return api_wait(call, (struct wait){0});
}

/* Programs skip registration, or their tests of it, unless these attributes are set. */
static bool is_claimed(int attribute, CUdevice device)
{
    if (attribute == CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED)
        return strategy_stand_ins_allowed();
    return attribute == CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED &&
           strategy_stand_ins_allowed() && strategy_may_stand_in(device, false);
}

CUresult api_device_attribute(struct call *call, int *value, int attribute, CUdevice device)
{
    CUresult result = call_forward(call);

    if (!result && is_claimed(attribute, device))
        *value = 1;
    /* Programs that see this one may also store host addresses in memory, so the user must ask. */
    if (!result && attribute == CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM &&
        settings()->host_pointers == HOST_POINTERS_ALWAYS)
        *value = 1;
    return result;
}
