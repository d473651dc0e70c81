#include "shim/transfer/box.h"

#include "os/basics.h"

/* x + y * pitch + z * pitch * rows, added to `*sum`. */
static bool add_offset(const struct operand *end, size_t x, size_t y, size_t z, size_t *sum)
{
    size_t rows;
    size_t bytes;

    return !__builtin_mul_overflow(z, end->rows, &rows) &&
           !__builtin_add_overflow(rows, y, &rows) &&
           !__builtin_mul_overflow(rows, end->pitch, &bytes) &&
           !__builtin_add_overflow(bytes, x, &bytes) && !__builtin_add_overflow(*sum, bytes, sum);
}

static struct operand with_pitches(const struct box *box, struct operand end)
{
    end.pitch = end.pitch ? end.pitch : end.x + box->width;
    end.rows = end.rows ? end.rows : end.y + box->height;
    return end;
}

bool box_extent(const struct box *box, enum side side, uintptr_t *first, size_t *size)
{
    const struct operand filled = with_pitches(box, box->ends[side]);
    const struct operand *end = &filled;

    *first = end->address;
    *size = 0;
    return add_offset(end, end->x, end->y, end->z, first) &&
           add_offset(end, box->width, box->height - 1, box->depth - 1, size) &&
           *size <= UINTPTR_MAX - *first;
}

static bool memset_is_valid(const struct box *box)
{
    const struct operand *end = &box->ends[TO];

    return (box->element == 1 || box->element == 2 || box->element == 4) &&
           end->address % box->element == 0 &&
           (box->height == 1 || (end->pitch >= box->width && end->pitch % box->element == 0));
}

bool box_fits_pitch(const struct box *box, enum side side)
{
    struct operand end = with_pitches(box, box->ends[side]);

    if (box_is_memset(box))
        return memset_is_valid(box);
    return box->width <= end.pitch && end.x <= end.pitch - box->width && box->height <= end.rows &&
           end.y <= end.rows - box->height;
}

static void advance(struct box *box, size_t x, size_t y, size_t z)
{
    for (struct operand *end = box->ends; end < box->ends + SIDES; end++) {
        if (operand_is_memory(end)) {
            add_offset(end, x, y, z, &end->address);
        } else {
            end->x += x;
            end->y += y;
            end->z += z;
        }
    }
}

struct box box_flatten(struct box box)
{
    for (struct operand *end = box.ends; end < box.ends + SIDES; end++) {
        if (operand_is_memory(end)) {
            *end = with_pitches(&box, *end);
            add_offset(end, end->x, end->y, end->z, &end->address);
            end->x = end->y = end->z = 0;
        }
    }
    return box;
}

enum axis {
    BYTES,
    ROWS,
    PLANES
};

static size_t *length_along(struct box *box, enum axis axis)
{
    if (axis == BYTES)
        return &box->width;
    return axis == ROWS ? &box->height : &box->depth;
}

/* How many whole bytes, rows or planes from the start of a box lie before the first seam. */
static size_t count_clear(const struct box *box, enum axis axis, const struct splitter *splitter)
{
    size_t clear = SIZE_MAX;

    for (enum side side = FROM; side < SIDES; side++) {
        const struct operand *end = &box->ends[side];
        if (!operand_is_memory(end))
            continue;

        size_t room = splitter->room(splitter->data, side, end->address);
        size_t one = box->width + (axis == PLANES ? (box->height - 1) * end->pitch : 0);
        size_t stride = end->pitch * (axis == PLANES ? end->rows : 1);
        if (axis == BYTES)
            clear = min_size(clear, room);
        else
            clear = min_size(clear, room < one ? 0 : (room - one) / stride + 1);
    }
    return clear;
}

static CUresult split_along(struct box rest, enum axis axis, const struct splitter *splitter)
{
    size_t *left = length_along(&rest, axis);
    CUresult result = CUDA_SUCCESS;

    if (axis != BYTES && *left == 1)
        return split_along(rest, axis - 1, splitter);
    while (*left && !result) {
        struct box part = rest;
        size_t clear = count_clear(&rest, axis, splitter);
        size_t taken = min_size(*left, max_size(clear, 1));

        *length_along(&part, axis) = taken;
        result =
            clear ? splitter->emit(splitter->data, &part) : split_along(part, axis - 1, splitter);
        advance(&rest, axis == BYTES ? taken : 0, axis == ROWS ? taken : 0,
                axis == PLANES ? taken : 0);
        *left -= taken;
    }
    return result;
}

CUresult box_split(const struct box *box, const struct splitter *splitter)
{
    return split_along(box_flatten(*box), PLANES, splitter);
}

#define OPERAND_FROM(copy, side)                                                                 \
    (struct operand)                                                                             \
    {                                                                                            \
        (copy)->side##MemoryType,                                                                \
            (copy)->side##MemoryType == CU_MEMORYTYPE_HOST ? (uintptr_t)(copy)->side##Host       \
                                                           : (copy)->side##Device,               \
            (copy)->side##Array, (copy)->side##Context, (copy)->side##XInBytes, (copy)->side##Y, \
            (copy)->side##Z, (copy)->side##LOD, (copy)->side##Pitch, (copy)->side##Height        \
    }

struct box box_from_3d(const CUDA_MEMCPY3D *copy)
{
    return (struct box){.ends = {[FROM] = OPERAND_FROM(copy, src), [TO] = OPERAND_FROM(copy, dst)},
                        .width = copy->WidthInBytes,
                        .height = copy->Height,
                        .depth = copy->Depth,
                        .element = 1};
}

#define OPERAND_TO(copy, side, end)                      \
    do {                                                 \
        (copy)->side##MemoryType = (end)->type;          \
        if ((end)->type == CU_MEMORYTYPE_HOST)           \
            (copy)->side##Host = (void *)(end)->address; \
        else                                             \
            (copy)->side##Device = (end)->address;       \
        (copy)->side##Array = (end)->array;              \
        (copy)->side##Context = (end)->context;          \
        (copy)->side##XInBytes = (end)->x;               \
        (copy)->side##Y = (end)->y;                      \
        (copy)->side##Z = (end)->z;                      \
        (copy)->side##LOD = (end)->level;                \
        (copy)->side##Pitch = (end)->pitch;              \
        (copy)->side##Height = (end)->rows;              \
    } while (0)

void box_to_3d(const struct box *box, CUDA_MEMCPY3D *copy)
{
    OPERAND_TO(copy, src, &box->ends[FROM]);
    OPERAND_TO(copy, dst, &box->ends[TO]);
    copy->WidthInBytes = box->width;
    copy->Height = box->height;
    copy->Depth = box->depth;
}

struct box box_linear(int to_type, uintptr_t to, int from_type, uintptr_t from, size_t size)
{
    return (struct box){.ends = {[FROM] = {.type = from_type, .address = from},
                                 [TO] = {.type = to_type, .address = to}},
                        .width = size,
                        .height = 1,
                        .depth = 1,
                        .element = 1};
}

struct box box_from_memset(const CUDA_MEMSET_NODE_PARAMS *shape)
{
    struct box box = box_linear(CU_MEMORYTYPE_DEVICE, shape->dst, MEMORYTYPE_VALUE, 0, 0);

    if (__builtin_mul_overflow(shape->width, shape->elementSize, &box.width))
        box.width = SIZE_MAX;
    box.height = shape->height;
    box.ends[TO].pitch = shape->pitch;
    box.element = shape->elementSize;
    box.value = shape->value;
    return box;
}

CUDA_MEMSET_NODE_PARAMS box_to_memset(const struct box *box)
{
    return (CUDA_MEMSET_NODE_PARAMS){box->ends[TO].address, box->ends[TO].pitch,       box->value,
                                     box->element,          box->width / box->element, box->height};
}
