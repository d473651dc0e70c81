/*
 * Batch copies. The driver gets a batch of the same shape, so that it checks the attributes and
 * numbers the items as the program did. An item that it cannot make in one piece is replaced by a
 * copy of one scratch byte, and queued after it: items of a batch have no order among themselves.
 */
#include "os/lock.h"
#include "shim/api/api.h"
#include "shim/pinned/scratch.h"
#include "shim/transfer/submit.h"
#include "util/size.h"

#include <stdlib.h>

/* A bad item is replaced by a copy this long, which the driver refuses in the same way. */
#define BEYOND_SCRATCH (64 * MIB)

struct item {
    struct transfer transfer;
    int order;  /* CU_MEMCPY_SRC_ACCESS_ORDER */
    bool apart; /* queued by itself */
    bool invalid;
};

struct form {
    struct call *call;
    size_t count;
    struct box (*read)(const struct form *form, size_t index, int *order);
    void (*write)(const struct form *form, size_t index, const struct box *box);
    const struct batch *batch;
    CUDA_MEMCPY3D_BATCH_OP *operations;
    struct item *items;
};

static CUresult open_items(const struct form *form, struct item *items, bool capturing)
{
    CUresult result = CUDA_SUCCESS;
    bool holding = false;

    for (size_t i = 0; i < form->count && !result; i++) {
        items[i].transfer.box = form->read(form, i, &items[i].order);
        result = transfer_prepare(&items[i].transfer.box, capturing);
    }
    for (size_t i = 0; i < form->count && !result; i++) {
        struct transfer *transfer = &items[i].transfer;
        struct box box = transfer->box;
        items[i].invalid = transfer_open(transfer, &box, holding) != CUDA_SUCCESS;
        holding |= transfer_is_rescued(transfer);
        items[i].apart = transfer->cpu_side != SIDES || !transfer_as_one(transfer, &box);
        items[i].invalid |= items[i].apart && transfer_check_whole(transfer);
    }
    return result;
}

static CUresult rewrite(const struct form *form, size_t index, const struct work *work)
{
    const struct item *item = &form->items[index];
    uintptr_t scratch = 0;
    CUresult result = CUDA_SUCCESS;
    struct box box;

    if (item->apart || item->invalid) {
        result = scratch_get(context_current(), &scratch);
        box = box_linear(CU_MEMORYTYPE_UNIFIED, scratch + 1, CU_MEMORYTYPE_UNIFIED, scratch,
                         item->invalid ? BEYOND_SCRATCH : 1);
    } else {
        transfer_touches(&item->transfer, work);
        transfer_as_one(&item->transfer, &box);
    }
    form->write(form, index, &box);
    return result;
}

/* The driver refused a batch in which nothing was known to be bad: finds where it stopped. */
static bool mark_refused(struct item *items, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if ((items[i].invalid = transfer_check_whole(&items[i].transfer) != CUDA_SUCCESS))
            return true;
    return false;
}

static CUresult queue_items(struct work *work, void *data)
{
    const struct form *form = data;
    struct item *items = form->items;
    CUresult result = CUDA_SUCCESS;
    bool any_invalid = false;
    bool must_finish = false;

    for (size_t i = 0; i < form->count && !result; i++) {
        any_invalid |= items[i].invalid;
        if (items[i].invalid || transfer_is_rescued(&items[i].transfer))
            result = rewrite(form, i, work);
    }

    /* The driver makes the copies that come before a bad one. */
    CUresult answer = result ? result : call_forward(form->call);
    if (answer &&
        !(answer == CUDA_ERROR_INVALID_VALUE && (any_invalid || mark_refused(items, form->count))))
        return answer;
    work->partly_queued = true;
    for (size_t i = 0; i < form->count && !result && !items[i].invalid; i++) {
        if (items[i].apart) {
            result =
                submit_open(&(struct submission){.transfer = &items[i].transfer, .work = work});
            must_finish |= items[i].order == CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL;
        }
        if (!result)
            result = transfer_touched(&items[i].transfer, work);
    }
    if (!result && must_finish)
        result = stream_wait(work->stream);
    return answer ? answer : result;
}

static CUresult submit_batch(struct form *form, CUstream stream)
{
    DEFER_CANCELLATION();
    bool capturing = stream_is_capturing(stream);
    struct item *items = form->items = calloc(form->count, sizeof *items);
    CUresult result = items ? open_items(form, items, capturing) : CUDA_ERROR_OUT_OF_MEMORY;

    if (!result)
        result = work_queue(stream, WORK_PLAIN, queue_items, form);
    for (size_t i = 0; items && i < form->count; i++)
        transfer_close(&items[i].transfer);
    free(items);
    return result;
}

static struct box read_linear(const struct form *form, size_t index, int *order)
{
    const struct batch *batch = form->batch;
    size_t set = 0;

    /* The last set of attributes that starts at or before this item. */
    for (size_t high = batch->attribute_count; high - set > 1;) {
        size_t middle = set + (high - set) / 2;
        *(batch->first_items[middle] <= index ? &set : &high) = middle;
    }
    *order = batch->attributes[set].srcAccessOrder;
    return box_linear(CU_MEMORYTYPE_UNIFIED, (*batch->to)[index], CU_MEMORYTYPE_UNIFIED,
                      (*batch->from)[index], (*batch->sizes)[index]);
}

static void write_linear(const struct form *form, size_t index, const struct box *box)
{
    (*form->batch->to)[index] = box->ends[TO].address;
    (*form->batch->from)[index] = box->ends[FROM].address;
    (*form->batch->sizes)[index] = box->width;
}

static CUresult submit_linear(struct call *call, const struct batch *batch, CUstream stream)
{
    return submit_batch(
        &(struct form){call, batch->count, read_linear, write_linear, batch, NULL, NULL},
        call_stream(call, stream));
}

static void *duplicate(const void *array, size_t count, size_t size)
{
    void *copy = calloc(count, size);

    return copy ? memcpy(copy, array, count * size) : NULL;
}

CUresult api_batch(struct call *call, struct batch batch, CUstream stream)
{
    if (!batch.count || !*batch.to || !*batch.from || !*batch.sizes || !batch.attributes ||
        !batch.first_items || !batch.attribute_count)
        return call_forward(call);

    *batch.to = duplicate(*batch.to, batch.count, sizeof **batch.to);
    *batch.from = duplicate(*batch.from, batch.count, sizeof **batch.from);
    *batch.sizes = duplicate(*batch.sizes, batch.count, sizeof **batch.sizes);
    CUresult result = *batch.to && *batch.from && *batch.sizes ? submit_linear(call, &batch, stream)
                                                               : CUDA_ERROR_OUT_OF_MEMORY;
    free(*batch.to);
    free(*batch.from);
    free(*batch.sizes);
    return result;
}

CUresult api_batch_of_one(struct call *call, CUdeviceptr *to, CUdeviceptr *from, size_t *size,
                          const CUmemcpyAttributes *attributes, CUstream stream)
{
    const CUmemcpyAttributes in_order = {.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};

    return submit_linear(
        call, &(struct batch){&to, &from, &size, 1, attributes ? attributes : &in_order, NULL, 1},
        stream);
}

/* The 3D form counts in elements: of its array if it has one, and otherwise in bytes. */
static size_t element_of(const CUDA_MEMCPY3D_BATCH_OP *operation)
{
    CUDA_ARRAY3D_DESCRIPTOR descriptor;
    const CUmemcpy3DOperand *operand =
        operation->src.type == CU_MEMCPY_OPERAND_TYPE_ARRAY ? &operation->src : &operation->dst;

    if (operand->type != CU_MEMCPY_OPERAND_TYPE_ARRAY)
        return 1;
    return max_size(array_element_size(operand->op.array.array, &descriptor), 1);
}

static struct operand read_operand(const CUmemcpy3DOperand *operand, CUextent3D extent,
                                   size_t element)
{
    if (operand->type != CU_MEMCPY_OPERAND_TYPE_POINTER)
        return (struct operand){.type = CU_MEMORYTYPE_ARRAY,
                                .array = operand->op.array.array,
                                .x = operand->op.array.offset.x * element,
                                .y = operand->op.array.offset.y,
                                .z = operand->op.array.offset.z};
    return (struct operand){
        .type = CU_MEMORYTYPE_UNIFIED,
        .address = operand->op.ptr.ptr,
        .pitch = (operand->op.ptr.rowLength ? operand->op.ptr.rowLength : extent.width) * element,
        .rows = operand->op.ptr.layerHeight ? operand->op.ptr.layerHeight : extent.height};
}

static struct box read_3d(const struct form *form, size_t index, int *order)
{
    const CUDA_MEMCPY3D_BATCH_OP *operation = &form->operations[index];
    size_t element = element_of(operation);

    *order = operation->srcAccessOrder;
    return (struct box){.ends = {[FROM] = read_operand(&operation->src, operation->extent, element),
                                 [TO] = read_operand(&operation->dst, operation->extent, element)},
                        .width = operation->extent.width * element,
                        .height = operation->extent.height,
                        .depth = operation->extent.depth,
                        .element = 1};
}

static void write_3d(const struct form *form, size_t index, const struct box *box)
{
    CUDA_MEMCPY3D_BATCH_OP *operation = &form->operations[index];
    CUmemcpy3DOperand *operands[] = {[FROM] = &operation->src, [TO] = &operation->dst};
    bool has_array = !operand_is_memory(&box->ends[FROM]) || !operand_is_memory(&box->ends[TO]);
    size_t element = has_array ? element_of(operation) : 1;

    operation->extent = (CUextent3D){box->width / element, box->height, box->depth};
    for (enum side side = FROM; side < SIDES; side++) {
        const struct operand *end = &box->ends[side];
        if (!operand_is_memory(end))
            continue;
        if (operands[side]->type != CU_MEMCPY_OPERAND_TYPE_POINTER)
            *operands[side] = (CUmemcpy3DOperand){.type = CU_MEMCPY_OPERAND_TYPE_POINTER};
        operands[side]->op.ptr.ptr = end->address;
        operands[side]->op.ptr.rowLength = end->pitch / element;
        operands[side]->op.ptr.layerHeight = end->rows;
    }
}

CUresult api_batch_3d(struct call *call, CUDA_MEMCPY3D_BATCH_OP **items, size_t count,
                      CUstream stream)
{
    if (!count || !*items)
        return call_forward(call);
    if (!(*items = duplicate(*items, count, sizeof **items)))
        return CUDA_ERROR_OUT_OF_MEMORY;

    CUresult result =
        submit_batch(&(struct form){call, count, read_3d, write_3d, NULL, *items, NULL},
                     call_stream(call, stream));
    free(*items);
    return result;
}
