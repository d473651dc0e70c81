#include "shim/transfer/part.h"

#include "shim/gpu/driver.h"

static CUresult queue_memset(const struct box *part, CUstream stream)
{
    CUDA_MEMSET_NODE_PARAMS p = box_to_memset(part);

    if (p.height == 1 && p.elementSize == 1)
        return DRIVER(MemsetD8Async, p.dst, (unsigned char)p.value, p.width, stream);
    if (p.height == 1 && p.elementSize == 2)
        return DRIVER(MemsetD16Async, p.dst, (unsigned short)p.value, p.width, stream);
    if (p.height == 1)
        return DRIVER(MemsetD32Async, p.dst, p.value, p.width, stream);
    if (p.elementSize == 1)
        return DRIVER(MemsetD2D8Async, p.dst, p.pitch, (unsigned char)p.value, p.width, p.height,
                      stream);
    if (p.elementSize == 2)
        return DRIVER(MemsetD2D16Async, p.dst, p.pitch, (unsigned short)p.value, p.width, p.height,
                      stream);
    return DRIVER(MemsetD2D32Async, p.dst, p.pitch, p.value, p.width, p.height, stream);
}

/* The typed calls, where they fit, keep the driver's check of what each pointer is. */
static CUresult queue_linear(const struct box *part, CUstream stream)
{
    const struct operand *to = &part->ends[TO];
    const struct operand *from = &part->ends[FROM];

    if (to->type == CU_MEMORYTYPE_DEVICE && from->type == CU_MEMORYTYPE_HOST)
        return DRIVER(MemcpyHtoDAsync, to->address, (void *)from->address, part->width, stream);
    if (to->type == CU_MEMORYTYPE_HOST && from->type == CU_MEMORYTYPE_DEVICE)
        return DRIVER(MemcpyDtoHAsync, (void *)to->address, from->address, part->width, stream);
    if (to->type != CU_MEMORYTYPE_DEVICE || from->type != CU_MEMORYTYPE_DEVICE)
        return DRIVER(MemcpyAsync, to->address, from->address, part->width, stream);
    if (to->context && from->context)
        return DRIVER(MemcpyPeerAsync, to->address, to->context, from->address, from->context,
                      part->width, stream);
    return DRIVER(MemcpyDtoDAsync, to->address, from->address, part->width, stream);
}

static bool is_linear(const struct box *part)
{
    return part->height == 1 && part->depth == 1 && operand_is_memory(&part->ends[FROM]) &&
           operand_is_memory(&part->ends[TO]);
}

CUDA_MEMCPY3D part_as_3d(const struct box *part)
{
    CUDA_MEMCPY3D copy = {0};
    struct box box = *part;

    /* Only a copy with no pitches at all counts as linear, and can be updated in a graph. */
    for (struct operand *end = box.ends; end < box.ends + SIDES && box.depth == 1; end++) {
        end->rows = is_linear(part) ? 0 : box.height;
        if (box.height == 1)
            end->pitch = is_linear(part) ? 0 : box.width;
    }
    box_to_3d(&box, &copy);
    return copy;
}

CUresult part_queue(CUstream stream, const struct box *part)
{
    if (box_is_memset(part))
        return queue_memset(part, stream);
    if (is_linear(part))
        return queue_linear(part, stream);

    CUDA_MEMCPY3D copy = part_as_3d(part);
    return copy.srcContext || copy.dstContext ? DRIVER(Memcpy3DPeerAsync, &copy, stream)
                                              : DRIVER(Memcpy3DAsync, &copy, stream);
}
