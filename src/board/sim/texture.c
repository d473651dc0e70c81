#include "board/sim/texture.h"

#include "board/sim/context.h"
#include "board/sim/lacks.h"

enum {
    TEXTURE_ALIGNMENT = 512
};

CUresult texture_create_reference(struct texture **result)
{
    TRY(GIVE(result, object_new(OBJECT_TEXTURE, sizeof **result, context_current(), NULL)));
    return *result ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult texture_create(CUtexObject *result, const CUDA_RESOURCE_DESC *resource)
{
    struct texture *texture;
    if (!result || !resource)
        return CUDA_ERROR_INVALID_VALUE;
    if (resource->resType < CU_RESOURCE_TYPE_LINEAR)
        return lacks_call("arrays");
    if (resource->res.linear.devPtr % TEXTURE_ALIGNMENT)
        return CUDA_ERROR_INVALID_VALUE;
    TRY(texture_create_reference(&texture));
    texture->resource = *resource;
    return GIVE(result, (uintptr_t)texture);
}

CUresult texture_describe(CUDA_RESOURCE_DESC *resource, CUtexObject handle)
{
    const struct texture *texture = object_find((void *)handle, OBJECT_TEXTURE);
    return texture ? GIVE(resource, texture->resource) : CUDA_ERROR_INVALID_VALUE;
}

CUresult texture_bind(size_t *offset, struct texture *texture, CUdeviceptr address, size_t pitch)
{
    size_t excess = address % TEXTURE_ALIGNMENT;
    if (!object_find(texture, OBJECT_TEXTURE) || (excess && !offset))
        return CUDA_ERROR_INVALID_VALUE;
    texture->resource.res.pitch2D.devPtr = address - excess;
    texture->resource.res.pitch2D.pitchInBytes = pitch;
    return offset ? GIVE(offset, excess) : CUDA_SUCCESS;
}

CUresult texture_get_address(CUdeviceptr *address, struct texture *texture)
{
    if (!object_find(texture, OBJECT_TEXTURE))
        return CUDA_ERROR_INVALID_VALUE;
    return GIVE(address, texture->resource.res.linear.devPtr);
}
