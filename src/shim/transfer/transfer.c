#include "shim/transfer/transfer.h"

#include "report/report.h"
#include "shim/pinned/block.h"

static bool first_byte(const struct box *box, enum side side, uintptr_t *first, size_t *size)
{
    if (box_is_empty(box) || !operand_is_memory(&box->ends[side]))
        return false;
    if (!box_extent(box, side, first, size))
        *size = SIZE_MAX;
    return true;
}

CUresult transfer_prepare(const struct box *box, bool for_graph)
{
    CUresult result = CUDA_SUCCESS;

    for (enum side side = FROM; side < SIDES && !result; side++) {
        uintptr_t first;
        size_t size;
        enum need in_graph = side == TO ? NEED_GRAPH_WRITE : NEED_GRAPH_READ;
        if ((for_graph || box_is_memset(box)) && first_byte(box, side, &first, &size))
            result = registry_promote(first, for_graph ? in_graph : NEED_PINNED);
    }
    return result;
}

static bool is_valid(const struct transfer_end *end, enum side side)
{
    const struct range *range = end->range;

    return end->size <= range->size - end->offset && (side == FROM || range_is_writable(range));
}

/* Offsets led out of the range that the address names, or it lies beside one in our own block. */
static bool has_strayed(const struct transfer_end *end, uintptr_t address)
{
    return end->size && ((end->first != address && table_peek(address).what == RANGE_RESCUED) ||
                         block_device_address(end->first));
}

CUresult transfer_open(struct transfer *transfer, const struct box *box, bool holding_another)
{
    *transfer = (struct transfer){.box = *box, .cpu_side = SIDES};
    for (enum side side = FROM; side < SIDES; side++) {
        struct transfer_end *end = &transfer->ends[side];
        if (first_byte(box, side, &end->first, &end->size))
            end->range = table_use(end->first, &end->offset, holding_another);
        holding_another |= end->range != NULL;
        if (end->range && end->range->backing->strategy->copying == COPIED_BY_CPU)
            transfer->cpu_side = side;
        if (end->range ? !is_valid(end, side) : has_strayed(end, box->ends[side].address)) {
            transfer_close(transfer);
            return CUDA_ERROR_INVALID_VALUE;
        }
    }
    return CUDA_SUCCESS;
}

void transfer_close(struct transfer *transfer)
{
    for (enum side side = FROM; side < SIDES; side++) {
        table_unuse(transfer->ends[side].range);
        transfer->ends[side].range = NULL;
    }
}

static struct segment segment_at(const struct transfer_end *end, uintptr_t address)
{
    const struct backing *backing = end->range->backing;

    return backing->strategy->segment(backing, end->offset + (address - end->first));
}

bool transfer_stays_on_host(const struct transfer *transfer)
{
    for (enum side side = FROM; side < SIDES; side++) {
        const struct transfer_end *end = &transfer->ends[side];
        if (!end->range && (!operand_is_memory(&transfer->box.ends[side]) ||
                            driver_pointer_facts(end->first).type == CU_MEMORYTYPE_DEVICE))
            return false;
    }
    return true;
}

bool transfer_has_seams(const struct transfer *transfer)
{
    for (enum side side = FROM; side < SIDES; side++)
        if (transfer->ends[side].range && transfer->ends[side].range->backing->has_seams)
            return true;
    return false;
}

void transfer_touches(const struct transfer *transfer, const struct work *work)
{
    for (enum side side = FROM; side < SIDES; side++) {
        const struct transfer_end *end = &transfer->ends[side];
        if (end->range)
            work_touches(work, end->range, end->offset, end->size, side == TO);
    }
}

CUresult transfer_touched(const struct transfer *transfer, struct work *work)
{
    CUresult result = CUDA_SUCCESS;

    work->partly_queued = true;
    for (enum side side = FROM; side < SIDES && !result; side++)
        if (transfer->ends[side].range)
            result = work_touched(work, transfer->ends[side].range);
    return result;
}

static void point_at(struct operand *operand, struct segment segment)
{
    if (!segment.device && operand->type == CU_MEMORYTYPE_DEVICE)
        operand->type = CU_MEMORYTYPE_HOST;
    operand->address = operand->type == CU_MEMORYTYPE_DEVICE ? segment.device : segment.host;
}

bool transfer_as_one(const struct transfer *transfer, struct box *translated)
{
    struct box flat = box_flatten(transfer->box);

    *translated = transfer->box;
    for (enum side side = FROM; side < SIDES; side++) {
        const struct transfer_end *end = &transfer->ends[side];
        struct operand *operand = &translated->ends[side];
        if (!end->range)
            continue;

        struct segment segment = segment_at(end, end->first);
        if (segment.size < end->size || (!segment.device && operand->type == CU_MEMORYTYPE_DEVICE))
            return false;

        /* Offsets stay as they were given, for the driver to judge, unless they span a seam. */
        size_t lead = end->first - operand->address;
        if (lead > end->offset || segment_at(end, operand->address).size <= lead) {
            if (!box_fits_pitch(&transfer->box, side))
                return false;
            *operand = flat.ends[side];
            lead = 0;
        }
        point_at(operand, segment);
        operand->address -= lead;
    }
    return true;
}

size_t array_element_size(CUarray array, CUDA_ARRAY3D_DESCRIPTOR *descriptor)
{
    *descriptor = (CUDA_ARRAY3D_DESCRIPTOR){0};
    if (DRIVER(Array3DGetDescriptor, descriptor, array))
        return 0;

    int format = descriptor->Format;
    switch (format) {
    case CU_AD_FORMAT_UNSIGNED_INT8:
    case CU_AD_FORMAT_SIGNED_INT8:
        return descriptor->NumChannels;
    case CU_AD_FORMAT_UNSIGNED_INT16:
    case CU_AD_FORMAT_SIGNED_INT16:
    case CU_AD_FORMAT_HALF:
        return 2 * descriptor->NumChannels;
    case CU_AD_FORMAT_UNSIGNED_INT32:
    case CU_AD_FORMAT_SIGNED_INT32:
    case CU_AD_FORMAT_FLOAT:
        return 4 * descriptor->NumChannels;
    case CU_AD_FORMAT_UNORM_INT_101010_2:
        return 4;
    default:
        break;
    }
    if (format < CU_AD_FORMAT_UNORM_INT8X1 || format > CU_AD_FORMAT_SNORM_INT16X4)
        return 0;
    /* These come in threes, with 1, 2 and 4 channels: of 8 bits, then of 16, then again. */
    unsigned index = (unsigned)(format - CU_AD_FORMAT_UNORM_INT8X1);
    return (size_t)1 << (index % 3 + index / 3 % 2);
}

static bool within(size_t offset, size_t count, size_t limit)
{
    return offset <= max_size(limit, 1) && count <= max_size(limit, 1) - offset;
}

static bool fits_array(const struct box *box, enum side side)
{
    const struct operand *end = &box->ends[side];
    CUDA_ARRAY3D_DESCRIPTOR shape;
    size_t element = array_element_size(end->array, &shape);

    return !element ||
           (within(end->x, box->width, shape.Width * element) &&
            within(end->y, box->height, shape.Height) && within(end->z, box->depth, shape.Depth));
}

static bool fits_allocation(const struct transfer_end *end)
{
    struct pointer_facts facts = driver_pointer_facts(end->first);

    if (end->size && !end->first)
        return false;
    /* A registered range may be reported by its other address, and then tells us nothing. */
    return end->first - facts.start >= facts.size ||
           end->size <= facts.start + facts.size - end->first;
}

/* The driver refuses a bad copy whole. It must not get to make the first parts of one. */
CUresult transfer_check_whole(const struct transfer *transfer)
{
    const struct box *box = &transfer->box;
    bool valid = true;

    for (enum side side = FROM; side < SIDES && valid; side++) {
        if (box->ends[side].type == CU_MEMORYTYPE_ARRAY)
            valid = fits_array(box, side);
        else if (operand_is_memory(&box->ends[side]))
            valid = box_fits_pitch(box, side) &&
                    (transfer->ends[side].range || fits_allocation(&transfer->ends[side]));
    }
    return valid ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

struct parts {
    const struct transfer *transfer;
    part_fn *emit;
    void *data;
};

static size_t room(void *data, enum side side, uintptr_t address)
{
    const struct transfer_end *end = &((struct parts *)data)->transfer->ends[side];

    return end->range ? segment_at(end, address).size : SIZE_MAX - 1;
}

static CUresult translate_part(void *data, const struct box *part)
{
    const struct parts *parts = data;
    struct box translated = *part;

    for (enum side side = FROM; side < SIDES; side++) {
        const struct transfer_end *end = &parts->transfer->ends[side];
        if (end->range)
            point_at(&translated.ends[side], segment_at(end, part->ends[side].address));
    }
    report_count(COUNT_split_parts, 1);
    return parts->emit(parts->data, &translated);
}

CUresult transfer_in_parts(const struct transfer *transfer, part_fn *emit_part, void *data)
{
    struct parts parts = {transfer, emit_part, data};

    report_count(COUNT_split_copies, 1);
    return box_split(&transfer->box, &(struct splitter){room, translate_part, &parts});
}
