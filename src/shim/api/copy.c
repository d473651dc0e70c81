/* Turns each form of copy into a box, and a translated box back into the same form. */
#include "shim/api/api.h"
#include "shim/gpu/timeline.h"
#include "shim/registry/translation.h"
#include "shim/transfer/submit.h"

bool api_use_device_addresses(struct box *box, bool for_graph)
{
    bool changed = false;

    for (struct operand *end = box->ends; end < box->ends + SIDES; end++) {
        uintptr_t given = end->address;
        if (operand_is_memory(end) && !box_is_memset(box))
            translation_note(given, TRAIT_COPIED);
        if (end->type == CU_MEMORYTYPE_DEVICE)
            end->address = translation_for_driver(given, for_graph);
        changed |= end->address != given;
    }
    return changed;
}

CUresult api_submit(struct box *box, struct queue queue, part_fn *reissue, void *data)
{
    api_use_device_addresses(box, timelines.captures);
    return submit_box(box, queue, reissue, data);
}

struct linear {
    struct call *call;
    struct end ends[SIDES];
};

static CUresult reissue_linear(void *data, const struct box *box)
{
    const struct linear *linear = data;

    for (enum side side = FROM; side < SIDES; side++)
        if (operand_is_memory(&box->ends[side]))
            set_address(linear->ends[side].argument, box->ends[side].address);
    return call_forward(linear->call);
}

CUresult api_copy(struct call *call, struct end to, struct end from, size_t size,
                  struct queue queue)
{
    struct linear linear = {call, {[FROM] = from, [TO] = to}};
    struct box box =
        box_linear(to.type, address_in(to.argument), from.type, address_in(from.argument), size);

    box.ends[FROM].context = from.context;
    box.ends[TO].context = to.context;
    for (enum side side = FROM; side < SIDES; side++)
        if (box.ends[side].type == CU_MEMORYTYPE_ARRAY)
            box.ends[side] = (struct operand){.type = CU_MEMORYTYPE_ARRAY,
                                              .array = (CUarray)box.ends[side].address,
                                              .x = linear.ends[side].offset};
    return api_submit(&box, queue, reissue_linear, &linear);
}

/* A private copy of the program's descriptor, which its call now points to. */
struct described {
    struct call *call;
    CUDA_MEMCPY3D copy;
    CUDA_MEMCPY2D flat;
};

/* The 2D descriptor has the 3D one's names, without the third dimension. */
#define COPY_2D_SIDE(to, from, side)                                                      \
    (to).side##XInBytes = (from).side##XInBytes, (to).side##Y = (from).side##Y,           \
    (to).side##MemoryType = (from).side##MemoryType, (to).side##Host = (from).side##Host, \
    (to).side##Device = (from).side##Device, (to).side##Array = (from).side##Array,       \
    (to).side##Pitch = (from).side##Pitch
#define COPY_2D(to, from)                                      \
    (COPY_2D_SIDE(to, from, src), COPY_2D_SIDE(to, from, dst), \
     (to).WidthInBytes = (from).WidthInBytes, (to).Height = (from).Height)

static CUresult reissue_described(void *data, const struct box *box)
{
    struct described *described = data;

    box_to_3d(box, &described->copy);
    COPY_2D(described->flat, described->copy);
    return call_forward(described->call);
}

CUresult api_copy_2d(struct call *call, const CUDA_MEMCPY2D **copy, struct queue queue)
{
    struct described described = {.call = call, .copy.Depth = 1};

    if (!*copy)
        return call_forward(call);
    COPY_2D(described.copy, **copy);
    *copy = &described.flat;

    struct box box = box_from_3d(&described.copy);
    CUresult result = api_submit(&box, queue, reissue_described, &described);
    *copy = NULL;
    return result;
}

CUresult api_copy_3d(struct call *call, const CUDA_MEMCPY3D **copy, struct queue queue)
{
    if (!*copy)
        return call_forward(call);

    struct described described = {.call = call, .copy = **copy};
    struct box box = box_from_3d(*copy);
    *copy = &described.copy;
    CUresult result = api_submit(&box, queue, reissue_described, &described);
    *copy = NULL;
    return result;
}
