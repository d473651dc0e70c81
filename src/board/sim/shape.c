#include "board/sim/shape.h"

#include "board/sim/array.h"
#include "board/sim/region.h"

#define PUT_OPERAND(params, side, operand)                     \
    do {                                                       \
        (params).side##MemoryType = (operand).type;            \
        (params).side##XInBytes = (operand).x;                 \
        (params).side##Y = (operand).y;                        \
        (params).side##Z = (operand).z;                        \
        (params).side##Pitch = (operand).pitch;                \
        (params).side##Height = (operand).height;              \
        if ((operand).type == CU_MEMORYTYPE_HOST)              \
            (params).side##Host = (void *)(operand).address;   \
        else if ((operand).type == CU_MEMORYTYPE_ARRAY)        \
            (params).side##Array = (CUarray)(operand).address; \
        else                                                   \
            (params).side##Device = (operand).address;         \
    } while (0)

#define GET_OPERAND(params, side)                                                     \
    ((struct operand){(params)->side##MemoryType,                                     \
                      address_for((params)->side##MemoryType, (params)->side##Host,   \
                                  (params)->side##Device, (params)->side##Array),     \
                      (params)->side##XInBytes, (params)->side##Y, (params)->side##Z, \
                      (params)->side##Pitch, (params)->side##Height})

CUDA_MEMCPY3D shape_describe(struct operand to, struct operand from, size_t width, size_t height,
                             size_t depth)
{
    CUDA_MEMCPY3D params = {.WidthInBytes = width, .Height = height, .Depth = depth};
    PUT_OPERAND(params, dst, to);
    PUT_OPERAND(params, src, from);
    return params;
}

bool shape_is_empty(const CUDA_MEMCPY3D *params)
{
    return !params->WidthInBytes || !params->Height || !params->Depth;
}

static uintptr_t address_for(int type, const void *host, CUdeviceptr device, CUarray array)
{
    if (type == CU_MEMORYTYPE_HOST)
        return (uintptr_t)host;
    return type == CU_MEMORYTYPE_ARRAY ? (uintptr_t)array : device;
}

static bool fits(size_t offset, size_t size, size_t limit)
{
    return size <= limit && offset <= limit - size;
}

/* Turns an array into the device memory that holds it. */
static CUresult open_array(struct operand *operand, const struct copy *copy)
{
    CUarray array = object_find((void *)operand->address, OBJECT_ARRAY);
    if (!array)
        return CUDA_ERROR_INVALID_HANDLE;
    if (!fits(operand->x, copy->width, array->row_bytes) ||
        !fits(operand->y, copy->height, array->height) ||
        !fits(operand->z, copy->depth, array->depth))
        return CUDA_ERROR_INVALID_VALUE;
    operand->type = CU_MEMORYTYPE_DEVICE;
    operand->address = array->region->device.start;
    operand->pitch = array->row_bytes;
    operand->height = array->height;
    return CUDA_SUCCESS;
}

/* x + y rows + z layers, or false if that overflows. */
static bool offset_of(const struct side *side, size_t x, size_t y, size_t z, size_t *offset)
{
    size_t rows, layers;
    return !__builtin_mul_overflow(y, side->pitch, &rows) &&
           !__builtin_mul_overflow(z, side->layer_pitch, &layers) &&
           !__builtin_add_overflow(rows, layers, offset) &&
           !__builtin_add_overflow(*offset, x, offset);
}

static CUresult lay_out(const struct operand *operand, const struct copy *copy, struct side *side,
                        size_t *extent)
{
    /* A pitch or height of 0 means that there are no gaps. */
    size_t height = operand->height ? operand->height : operand->y + copy->height, offset;

    side->pitch = operand->pitch ? operand->pitch : operand->x + copy->width;
    if (!fits(operand->x, copy->width, side->pitch) || !fits(operand->y, copy->height, height) ||
        __builtin_mul_overflow(side->pitch, height, &side->layer_pitch) ||
        !offset_of(side, operand->x, operand->y, operand->z, &offset) ||
        !offset_of(side, copy->width, copy->height - 1, copy->depth - 1, extent) ||
        !fits(offset, *extent, UINTPTR_MAX - operand->address))
        return CUDA_ERROR_INVALID_VALUE;
    side->address = operand->address + offset;
    return CUDA_SUCCESS;
}

/* The pointer, before any offset, decides what memory it is. A side may run into a region, but not
 * out. */
static CUresult resolve_side(struct operand operand, const struct copy *copy, struct side *side,
                             bool write)
{
    size_t extent, offset;
    if (operand.type == CU_MEMORYTYPE_ARRAY)
        TRY(open_array(&operand, copy));
    if (operand.type < CU_MEMORYTYPE_HOST || operand.type > CU_MEMORYTYPE_UNIFIED ||
        !operand.address)
        return CUDA_ERROR_INVALID_VALUE;
    TRY(lay_out(&operand, copy, side, &extent));
    if (operand.type == CU_MEMORYTYPE_DEVICE)
        region_note_device_operand(operand.address);
    const struct region *region = region_at(operand.address, &offset);
    if (region && side->address - operand.address >= region->device.size - offset)
        return CUDA_ERROR_INVALID_VALUE;
    side->pageable = !region && operand.type != CU_MEMORYTYPE_DEVICE;
    side->on_host = !region || region->kind != REGION_DEVICE;
    return side->pageable ? CUDA_SUCCESS : region_resolve(&side->address, extent, write);
}

CUresult shape_resolve(const CUDA_MEMCPY3D *params, struct copy *copy)
{
    *copy = (struct copy){0};
    if (shape_is_empty(params))
        return CUDA_SUCCESS;
    copy->width = params->WidthInBytes;
    copy->height = params->Height;
    copy->depth = params->Depth;
    TRY(resolve_side(GET_OPERAND(params, src), copy, &copy->from, false));
    return resolve_side(GET_OPERAND(params, dst), copy, &copy->to, true);
}
