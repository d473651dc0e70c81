#include "shim/api/memop.h"

#include "shim/api/api.h"
#include "shim/gpu/pool.h"
#include "shim/gpu/work.h"
#include "shim/registry/translation.h"

#include <stdlib.h>

/* From CUDA 13.1. Its address is the third word of the operation, not the second. */
enum {
    MEM_OP_ATOMIC_REDUCTION = 8
};

static CUresult translate(CUdeviceptr *address, size_t size, bool writes, bool for_graph)
{
    size_t offset;

    *address = translation_for_driver(*address, for_graph);
    /* As in a graph, nothing tells when the GPU is done with the word: it must not move later. */
    CUresult result = registry_promote(*address, NEED_GRAPH);
    struct range *range = result ? NULL : table_use(*address, &offset, false);
    /* The driver would accept the rest of the block that backs a range. */
    if (!range)
        return !result && pool_device_address(*address) ? CUDA_ERROR_INVALID_VALUE : result;

    struct backing *backing = range->backing;
    struct segment segment = backing->ops->segment(backing, offset);
    if (segment.size < size || !segment.device || (writes && !range_is_writable(range))) {
        result = CUDA_ERROR_INVALID_VALUE;
    } else if (!for_graph && backing->ops->before) {
        backing->ops->before(backing, offset, size, writes);
    }
    *address = segment.device;
    table_unuse(range);
    return result;
}

CUresult api_memop(struct call *call, CUdeviceptr *address, size_t size, bool writes,
                   CUstream stream)
{
    stream = call_stream(call, stream);

    struct lane *lane = work_begin(stream);
    if (!lane)
        return CUDA_ERROR_OUT_OF_MEMORY;
    CUresult result = translate(address, size, writes, stream_is_capturing(stream));
    return queue_submitted(lane, result ? result : call_forward(call));
}

CUdeviceptr *memop_address(CUstreamBatchMemOpParams *operation)
{
    switch (operation->operation) {
    case CU_STREAM_MEM_OP_WAIT_VALUE_32:
    case CU_STREAM_MEM_OP_WAIT_VALUE_64:
    case CU_STREAM_MEM_OP_WRITE_VALUE_32:
    case CU_STREAM_MEM_OP_WRITE_VALUE_64:
        return &operation->waitValue.address;
    case MEM_OP_ATOMIC_REDUCTION:
        return (CUdeviceptr *)(void *)&operation->waitValue.value64;
    default:
        return NULL;
    }
}

static CUresult translate_operation(CUstreamBatchMemOpParams *operation, bool for_graph)
{
    int kind = operation->operation;
    bool narrow = kind == CU_STREAM_MEM_OP_WAIT_VALUE_32 || kind == CU_STREAM_MEM_OP_WRITE_VALUE_32;
    bool waits = kind == CU_STREAM_MEM_OP_WAIT_VALUE_32 || kind == CU_STREAM_MEM_OP_WAIT_VALUE_64;
    CUdeviceptr *address = memop_address(operation);

    /* A reduction's width is not known here; only one of 64 bits can be aligned for it. */
    if (kind == MEM_OP_ATOMIC_REDUCTION)
        narrow = *address % sizeof(uint64_t) ||
                 table_peek(*address + sizeof(uint32_t)).start != table_peek(*address).start;
    return address
               ? translate(address, narrow ? sizeof(uint32_t) : sizeof(uint64_t), !waits, for_graph)
               : CUDA_SUCCESS;
}

CUresult memops_translate(CUstreamBatchMemOpParams **operations, unsigned count, bool for_graph)
{
    CUstreamBatchMemOpParams *copy = calloc(count, sizeof *copy);
    CUresult result = copy ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;

    for (unsigned i = 0; i < count && !result; i++) {
        copy[i] = (*operations)[i];
        result = translate_operation(&copy[i], for_graph);
    }
    if (result)
        free(copy);
    else
        *operations = copy;
    return result;
}

CUresult api_memops(struct call *call, CUstreamBatchMemOpParams **operations, unsigned count,
                    CUstream stream)
{
    if (!count || !*operations)
        return call_forward(call);
    stream = call_stream(call, stream);

    struct lane *lane = work_begin(stream);
    if (!lane)
        return CUDA_ERROR_OUT_OF_MEMORY;
    CUresult result = memops_translate(operations, count, stream_is_capturing(stream));
    if (!result) {
        result = call_forward(call);
        free(*operations);
    }
    return queue_submitted(lane, result);
}
