/* Batched copies, in the signatures of CUDA 12.8 and of CUDA 13. */
#include "families.h"
#include "shapes.h"

enum {
    COPIES = 3,
    IN_ORDER = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM
};

struct batch {
    CUdeviceptr to[COPIES], from[COPIES];
    size_t sizes[COPIES];
    CUmemcpyAttributes attributes[2];
    size_t first_with[2];
};

/* A long upload, a long download and a short upload, none of which overlap. */
static struct batch mixed_batch(int order)
{
    size_t half = range.size / 2 - 20;

    return (struct batch){
        .to = {gpu, range.address + half, gpu + 2 * half},
        .from = {range.address, gpu + half, range.address + 2 * half},
        .sizes = {half, half, range.size - 2 * half},
        .attributes = {{.srcAccessOrder = order}, {.srcAccessOrder = IN_ORDER}},
        .first_with = {0, 1},
    };
}

static CUresult submit(const struct client_calls *calls, struct batch batch, CUstream queue)
{
    return calls->MemcpyBatchAsync(batch.to, batch.from, batch.sizes, COPIES, batch.attributes,
                                   batch.first_with, 2, queue);
}

static CUresult submit_old(struct batch batch, size_t *failed)
{
    return cu.MemcpyBatchAsync_v1(batch.to, batch.from, batch.sizes, COPIES, batch.attributes,
                                  batch.first_with, 2, failed, stream);
}

static void linear_batches(void)
{
    struct batch batch = mixed_batch(IN_ORDER);
    size_t failed = 77;

    QUEUED("in stream order", submit(&cu, batch, stream));
    QUEUED("during the call",
           submit(&cu, mixed_batch(CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL), stream));
    QUEUED("in any order, per-thread",
           submit(&cu_per_thread, mixed_batch(CU_MEMCPY_SRC_ACCESS_ORDER_ANY), stream));
    QUEUED("12.8", submit_old(batch, &failed));
    answer("12.8, failed index", "%zd", failed);
    answer_code("no order", submit(&cu, mixed_batch(0), stream));
    answer_code("legacy stream", submit(&cu, batch, NULL));

    batch.sizes[2]++;
    QUEUED("last copy too long", submit(&cu, batch, stream));
    answer_code("12.8, last copy too long", submit_old(batch, &failed));
    answer("12.8, last copy too long, failed index", "%zd", failed);
    batch = mixed_batch(IN_ORDER);
    batch.to[2] = 0;
    failed = 77;
    QUEUED("12.8, last copy to null", submit_old(batch, &failed));
    answer("12.8, last copy to null, failed index", "%zd", failed);
}

static CUmemcpy3DOperand operand(struct side side)
{
    CUdeviceptr first = side.address + side_span(side, (CUextent3D){0, 1, 1});

    return (CUmemcpy3DOperand){
        CU_MEMCPY_OPERAND_TYPE_POINTER,
        .op.ptr = {.ptr = first, .rowLength = side.pitch, .layerHeight = side.height}};
}

static void layered_batches(void)
{
    struct shape shape = shape_layers(subject_type());
    CUmemcpy3DOperand strided = operand(shape.strided);
    CUmemcpy3DOperand packed = {CU_MEMCPY_OPERAND_TYPE_POINTER, .op.ptr.ptr = gpu};
    CUmemcpy3DOperand head = {CU_MEMCPY_OPERAND_TYPE_POINTER, .op.ptr.ptr = range.address};
    CUmemcpy3DOperand spare = {CU_MEMCPY_OPERAND_TYPE_POINTER, .op.ptr.ptr = gpu + range.size};
    CUDA_MEMCPY3D_BATCH_OP up[] = {{strided, packed, shape.extent, IN_ORDER, 0},
                                   {spare, head, {9, 1, 1}, IN_ORDER, 0}};
    CUDA_MEMCPY3D_BATCH_OP down[] = {{packed, strided, shape.extent, IN_ORDER, 0},
                                     {head, spare, {9, 1, 1}, IN_ORDER, 0}};
    size_t failed = 77;

    QUEUED("3D up", cu.Memcpy3DBatchAsync(2, up, 0, stream));
    QUEUED("3D down, 12.8", cu.Memcpy3DBatchAsync_v1(2, down, &failed, 0, stream));
    answer("3D down, 12.8, failed index", "%zd", failed);
    answer_code("3D, flags 1", cu.Memcpy3DBatchAsync(2, up, 1, stream));
    down[1].src.op.ptr.ptr = range.address + range.size - 8;
    QUEUED("3D too long, 12.8", cu.Memcpy3DBatchAsync_v1(2, down, &failed, 0, stream));
    answer("3D too long, 12.8, failed index", "%zd", failed);
}

static void all_batches(void)
{
    linear_batches();
    layered_batches();
}

void batch_calls(void)
{
    for_each_subject(all_batches);
}
