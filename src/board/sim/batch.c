#include "board/sim/array.h"
#include "board/sim/stream.h"
#include "board/sim/transfer.h"

struct item {
    CUDA_MEMCPY3D params;
    int order;
};

/* Describes item `index` of a batch of either kind. */
typedef CUresult (*item_reader)(const void *batch, size_t index, struct item *item);

static CUresult read_linear(const void *source, size_t index, struct item *item)
{
    const struct batch *batch = source;
    size_t group = batch->attribute_count - 1;
    while (batch->attribute_starts[group] > index)
        group--;
    item->params = shape_describe(UNIFIED(batch->to[index]), UNIFIED(batch->from[index]),
                                  batch->sizes[index], 1, 1);
    item->order = batch->attributes[group].srcAccessOrder;
    return CUDA_SUCCESS;
}

/* Sizes count the elements of an array, if the copy has one. */
static CUresult find_element(const CUmemcpy3DOperand *operand, size_t *element)
{
    if (operand->type == CU_MEMCPY_OPERAND_TYPE_POINTER)
        return CUDA_SUCCESS;
    CUarray array = object_find(operand->op.array.array, OBJECT_ARRAY);
    if (operand->type != CU_MEMCPY_OPERAND_TYPE_ARRAY || !array)
        return CUDA_ERROR_INVALID_VALUE;
    *element = array->element;
    return CUDA_SUCCESS;
}

static struct operand to_operand(const CUmemcpy3DOperand *given, CUextent3D extent, size_t element)
{
    if (given->type == CU_MEMCPY_OPERAND_TYPE_ARRAY) {
        struct operand operand = ARRAY(given->op.array.array, given->op.array.offset.x * element);
        operand.y = given->op.array.offset.y;
        operand.z = given->op.array.offset.z;
        return operand;
    }
    struct operand operand = UNIFIED(given->op.ptr.ptr);
    operand.pitch = (given->op.ptr.rowLength ? given->op.ptr.rowLength : extent.width) * element;
    operand.height = given->op.ptr.layerHeight ? given->op.ptr.layerHeight : extent.height;
    return operand;
}

static CUresult read_3d(const void *source, size_t index, struct item *item)
{
    const CUDA_MEMCPY3D_BATCH_OP *given = (const CUDA_MEMCPY3D_BATCH_OP *)source + index;
    CUextent3D extent = given->extent;
    size_t element = 1;
    TRY(find_element(&given->src, &element));
    TRY(find_element(&given->dst, &element));
    item->params = shape_describe(to_operand(&given->dst, extent, element),
                                  to_operand(&given->src, extent, element), extent.width * element,
                                  extent.height, extent.depth);
    item->order = given->srcAccessOrder;
    return CUDA_SUCCESS;
}

static CUresult read_item(item_reader read, const void *batch, size_t index, struct item *item)
{
    TRY(read(batch, index, item));
    if (item->order < CU_MEMCPY_SRC_ACCESS_ORDER_STREAM ||
        item->order > CU_MEMCPY_SRC_ACCESS_ORDER_ANY || shape_is_empty(&item->params))
        return CUDA_ERROR_INVALID_VALUE;
    return CUDA_SUCCESS;
}

static CUresult queue_item(const struct item *item, CUstream stream)
{
    struct copy copy;
    TRY(shape_resolve(&item->params, &copy));
    bool read_now = copy.from.pageable && item->order != CU_MEMCPY_SRC_ACCESS_ORDER_STREAM;
    bool wait = item->order == CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL
                    ? !copy.from.pageable || copy.to.pageable
                    : copy.from.pageable && !read_now;
    return transfer_queue(stream, &copy, read_now, wait);
}

/* The items ahead of a bad one are still copied. They have no order, so the last goes first. */
static CUresult run_batch(item_reader read, const void *batch, size_t count, size_t *failed,
                          CUstream stream)
{
    CUresult error = CUDA_SUCCESS;
    struct item item;
    size_t good = 0;

    TRY(stream_open(&stream));
    if (stream->legacy)
        return CUDA_ERROR_INVALID_VALUE;
    if (stream->capture)
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    while (good < count && !(error = read_item(read, batch, good, &item)) &&
           !(error = shape_resolve(&item.params, &(struct copy){0})))
        good++;
    if (error && failed)
        *failed = good;
    while (good-- > 0) {
        TRY(read_item(read, batch, good, &item));
        TRY(queue_item(&item, stream));
    }
    return error;
}

static bool attributes_valid(const struct batch *batch)
{
    if (!batch->attributes || !batch->attribute_starts || !batch->attribute_count ||
        batch->attribute_starts[0] != 0)
        return false;
    for (size_t i = 1; i < batch->attribute_count; i++)
        if (batch->attribute_starts[i] <= batch->attribute_starts[i - 1])
            return false;
    return batch->attribute_starts[batch->attribute_count - 1] < batch->count;
}

CUresult copy_batch(const struct batch *batch, size_t *failed, CUstream stream)
{
    if (failed)
        *failed = SIZE_MAX;
    if (!batch->to || !batch->from || !batch->sizes || !attributes_valid(batch))
        return CUDA_ERROR_INVALID_VALUE;
    return run_batch(read_linear, batch, batch->count, failed, stream);
}

CUresult copy_batch_3d(size_t count, const CUDA_MEMCPY3D_BATCH_OP *operations, size_t *failed,
                       unsigned long long flags, CUstream stream)
{
    if (failed)
        *failed = SIZE_MAX;
    if (!count || !operations || flags)
        return CUDA_ERROR_INVALID_VALUE;
    /* A real driver does not say which item of this kind was out of bounds. */
    return run_batch(read_3d, operations, count, NULL, stream);
}
