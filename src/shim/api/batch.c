/*
 * Batch copies. An item with rescued memory is made as a single copy, after the batch: items have
 * no order among themselves. The driver gets a copy of one scratch byte in its place, so that it
 * still checks the attributes, and numbers the items as the program did.
 */
#include "shim/api/api.h"
#include "shim/pinned/scratch.h"
#include "shim/transfer/submit.h"
#include "util/size.h"

#include <stdlib.h>

/* A bad item is replaced by a copy this long, which the driver refuses in the same way. */
#define BEYOND_SCRATCH (64 * MIB)

struct item {
    struct box box;
    int order; /* CU_MEMCPY_SRC_ACCESS_ORDER */
    bool rescued, invalid;
};

struct form {
    struct call *call;
    size_t count;
    struct box (*read)(const struct form *form, size_t index, int *order);
    void (*replace)(const struct form *form, size_t index, uintptr_t scratch, size_t size);
    const struct batch *batch;
    CUDA_MEMCPY3D_BATCH_OP *operations;
};

static CUresult prepare_item(const struct form *form, size_t index, struct item *item)
{
    struct transfer transfer;
    uintptr_t scratch;

    item->box = form->read(form, index, &item->order);
    api_use_device_addresses(&item->box, false);

    CUresult refusal = transfer_open(&transfer, &item->box, false);
    item->rescued = refusal || transfer_is_rescued(&transfer);
    item->invalid = refusal || box_is_empty(&item->box) || transfer_check_whole(&transfer);
    transfer_close(&transfer);
    if (!item->rescued)
        return CUDA_SUCCESS;

    CUresult result = scratch_get(context_current(), &scratch);
    if (!result)
        form->replace(form, index, scratch, item->invalid ? BEYOND_SCRATCH : 1);
    return result;
}

/* The driver makes the copies that come before a bad one, but none of a batch that is bad itself.
 */
static CUresult submit_items(const struct form *form, struct item *items, CUstream stream)
{
    CUresult result = CUDA_SUCCESS;
    enum work_kind kind = WORK_PLAIN;
    size_t good = form->count;
    bool must_finish = false;

    for (size_t i = form->count; i-- && !result;) {
        result = prepare_item(form, i, &items[i]);
        good = items[i].invalid ? i : good;
        if (!items[i].rescued && kind != WORK_FLAG && submit_kind_of(&items[i].box) != WORK_PLAIN)
            kind = submit_kind_of(&items[i].box);
    }

    CUresult answer = result ? result : call_queue(form->call, stream, kind);
    if (answer && (answer != CUDA_ERROR_INVALID_VALUE || good == form->count))
        return answer;
    stream = call_stream(form->call, stream);
    for (size_t i = 0; i < (answer ? good : form->count) && !result; i++) {
        if (items[i].rescued) {
            result = submit_box(&items[i].box, (struct queue){stream, false}, NULL, NULL);
            must_finish |= items[i].order == CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL;
        }
    }
    if (!result && must_finish)
        result = submit_await(stream);
    return answer ? answer : result;
}

static CUresult submit_batch(const struct form *form, CUstream stream)
{
    struct item *items = calloc(form->count, sizeof *items);
    CUresult result = items ? submit_items(form, items, stream) : CUDA_ERROR_OUT_OF_MEMORY;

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

static void replace_linear(const struct form *form, size_t index, uintptr_t scratch, size_t size)
{
    (*form->batch->to)[index] = scratch + 1;
    (*form->batch->from)[index] = scratch;
    (*form->batch->sizes)[index] = size;
}

static CUresult submit_linear(struct call *call, const struct batch *batch, CUstream stream)
{
    return submit_batch(
        &(struct form){call, batch->count, read_linear, replace_linear, batch, NULL}, stream);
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

static void replace_3d(const struct form *form, size_t index, uintptr_t scratch, size_t size)
{
    CUDA_MEMCPY3D_BATCH_OP *operation = &form->operations[index];

    operation->src = (CUmemcpy3DOperand){CU_MEMCPY_OPERAND_TYPE_POINTER, .op.ptr.ptr = scratch};
    operation->dst = (CUmemcpy3DOperand){CU_MEMCPY_OPERAND_TYPE_POINTER, .op.ptr.ptr = scratch + 1};
    operation->extent = (CUextent3D){size, 1, 1};
}

CUresult api_batch_3d(struct call *call, CUDA_MEMCPY3D_BATCH_OP **items, size_t count,
                      CUstream stream)
{
    if (!count || !*items)
        return call_forward(call);
    if (!(*items = duplicate(*items, count, sizeof **items)))
        return CUDA_ERROR_OUT_OF_MEMORY;

    CUresult result =
        submit_batch(&(struct form){call, count, read_3d, replace_3d, NULL, *items}, stream);
    free(*items);
    return result;
}
