/* A described copy as each of the driver's calls. */
#include "copy.h"

static CUdeviceptr address(const struct end *end)
{
    return end->base + end->offset;
}

static void *pointer(const struct end *end)
{
    return (void *)(uintptr_t)address(end);
}

static bool is_host(const struct end *end)
{
    return end->memory_type == CU_MEMORYTYPE_HOST;
}

CUresult form_unified(const struct issuer *issuer, const struct copy *copy)
{
    return ISSUE(Memcpy, address(&copy->to), address(&copy->from), copy->width);
}

/* Only the host forms have an asynchronous twin. */
static CUresult form_typed_array(const struct issuer *issuer, const struct copy *copy)
{
    const struct end *from = &copy->from, *to = &copy->to;
    if (is_host(from))
        return ISSUE(MemcpyHtoA, to->buffer->array, to->x, pointer(from), copy->width);
    if (is_host(to))
        return ISSUE(MemcpyAtoH, pointer(to), from->buffer->array, from->x, copy->width);
    if (issuer->asynchronous)
        return form_3d(issuer, copy);
    if (to->buffer->array)
        return issuer->calls->MemcpyDtoA(to->buffer->array, to->x, address(from), copy->width);
    return issuer->calls->MemcpyAtoD(address(to), from->buffer->array, from->x, copy->width);
}

CUresult form_typed(const struct issuer *issuer, const struct copy *copy)
{
    const struct end *from = &copy->from, *to = &copy->to;
    if (from->buffer->array || to->buffer->array)
        return form_typed_array(issuer, copy);
    if (is_host(from) && is_host(to))
        return form_unified(issuer, copy);
    if (is_host(from))
        return ISSUE(MemcpyHtoD, address(to), pointer(from), copy->width);
    if (is_host(to))
        return ISSUE(MemcpyDtoH, pointer(to), address(from), copy->width);
    return ISSUE(MemcpyDtoD, address(to), address(from), copy->width);
}

CUresult form_peer(const struct issuer *issuer, const struct copy *copy)
{
    if (copy->from.buffer->kind == UNREGISTERED || copy->to.buffer->kind == UNREGISTERED)
        return form_unified(issuer, copy);
    return ISSUE(MemcpyPeer, address(&copy->to), issuer->context, address(&copy->from),
                 issuer->context, copy->width);
}

/* The fields that the 2D and 3D descriptors name alike. */
#define END_FIELDS(side, end)                                                                \
    .side##XInBytes = (end)->x, .side##Y = (end)->y, .side##MemoryType = (end)->memory_type, \
    .side##Host = is_host(end) ? pointer(end) : NULL,                                        \
    .side##Device = is_host(end) ? 0 : address(end), .side##Array = (end)->buffer->array,    \
    .side##Pitch = (end)->buffer->array ? 0 : (end)->pitch

static CUDA_MEMCPY2D copy_as_2d(const struct copy *copy)
{
    return (CUDA_MEMCPY2D){END_FIELDS(src, &copy->from), END_FIELDS(dst, &copy->to),
                           .WidthInBytes = copy->width, .Height = copy->height};
}

CUDA_MEMCPY3D copy_as_3d(const struct copy *copy)
{
    return (CUDA_MEMCPY3D){
        END_FIELDS(src, &copy->from), END_FIELDS(dst, &copy->to),
        .srcZ = copy->from.z,         .srcHeight = copy->from.buffer->array ? 0 : copy->from.rows,
        .dstZ = copy->to.z,           .dstHeight = copy->to.buffer->array ? 0 : copy->to.rows,
        .WidthInBytes = copy->width,  .Height = copy->height,
        .Depth = copy->depth,
    };
}

CUresult form_2d(const struct issuer *issuer, const struct copy *copy)
{
    CUDA_MEMCPY2D descriptor = copy_as_2d(copy);
    return ISSUE(Memcpy2D, &descriptor);
}

CUresult form_2d_unaligned(const struct issuer *issuer, const struct copy *copy)
{
    CUDA_MEMCPY2D descriptor = copy_as_2d(copy);
    return issuer->asynchronous ? form_2d(issuer, copy)
                                : issuer->calls->Memcpy2DUnaligned(&descriptor);
}

CUresult form_3d(const struct issuer *issuer, const struct copy *copy)
{
    CUDA_MEMCPY3D descriptor = copy_as_3d(copy);
    return ISSUE(Memcpy3D, &descriptor);
}

CUresult form_3d_peer(const struct issuer *issuer, const struct copy *copy)
{
    CUDA_MEMCPY3D_PEER descriptor = copy_as_3d(copy);
    descriptor.srcContext = descriptor.dstContext = issuer->context;
    return ISSUE(Memcpy3DPeer, &descriptor);
}
