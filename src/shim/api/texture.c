/*
 * Textures on linear memory take host addresses, and read back as the program gave them.
 * LOCK_NODE_RECORDS guards the map of those that were given one.
 */
#include "os/lifecycle.h"
#include "shim/api/graph/kept_address.h"
#include "shim/registry/translation.h"
#include "util/spanmap.h"

/* By a texture's handle: what to add to the driver's address for it, to get the program's. */
NOT_INHERITED static struct spanmap shifts;

static void forget(uintptr_t texture)
{
    kept_drop((const void *)texture, NULL);
    HOLD(LOCK_NODE_RECORDS);
    spanmap_remove(&shifts, texture);
}

/* `texture` points to the handle, which may be there only after the call. */
CUresult api_texture_bind(struct call *call, const void *texture, CUdeviceptr *address)
{
    CUdeviceptr given = *address;
    struct translation range;
    CUresult result = CUDA_SUCCESS;

    if (translation_find(given, &range) && given != range.end) {
        if (!range.device)
            result = registry_device_pointer(range.host, &range.device);
        *address = range.device + (given - range.host);
    }
    if (result || (result = call_forward(call)))
        return result;

    uintptr_t handle = address_in(texture);
    forget(handle);
    kept_add((const void *)handle, NULL, *address);
    /* Without memory for this, it reads back with the device address, which works too. */
    HOLD(LOCK_NODE_RECORDS);
    if (given != *address)
        spanmap_insert(&shifts, (struct span){handle, handle + 1, given - *address, NULL});
    return CUDA_SUCCESS;
}

static bool is_linear(const CUDA_RESOURCE_DESC *resource)
{
    return resource->resType == CU_RESOURCE_TYPE_LINEAR ||
           resource->resType == CU_RESOURCE_TYPE_PITCH2D;
}

CUresult api_texture_create(struct call *call, const CUtexObject *texture,
                            const CUDA_RESOURCE_DESC **resource)
{
    if (!*resource || !is_linear(*resource))
        return call_forward(call);

    CUDA_RESOURCE_DESC copy = **resource;
    *resource = &copy;
    return api_texture_bind(call, texture, &copy.res.linear.devPtr);
}

CUresult api_texture_unbind(struct call *call, uintptr_t texture)
{
    forget(texture);
    return call_forward(call);
}

static void shift_back(uintptr_t texture, CUdeviceptr *address)
{
    struct span span;

    if (spanmap_find(&shifts, texture, &span))
        *address += span.value;
}

CUresult api_texture_address(struct call *call, uintptr_t texture, CUdeviceptr *address)
{
    CUresult result = call_forward(call);

    if (!result)
        shift_back(texture, address);
    return result;
}

CUresult api_texture_resource(struct call *call, CUtexObject texture, CUDA_RESOURCE_DESC *resource)
{
    CUresult result = call_forward(call);

    if (!result && is_linear(resource))
        shift_back(texture, &resource->res.linear.devPtr);
    return result;
}
