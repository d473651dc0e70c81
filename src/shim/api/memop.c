#include "shim/api/memop.h"

#include "shim/api/api.h"
#include "shim/pinned/block.h"
#include "shim/registry/translation.h"

#include <stdlib.h>

/* From CUDA 13.1. Its address is the third word of the operation, not the second. */
enum {
    MEM_OP_ATOMIC_REDUCTION = 8
};

/* `work` is NULL for a graph's node. */
static CUresult translate(CUdeviceptr *address, size_t size, bool writes, const struct work *work)
{
    bool for_graph = !work || !work->timeline;
    enum need in_graph = writes ? NEED_GRAPH_WRITE : NEED_GRAPH_READ;
    size_t offset;

    *address = translation_for_driver(*address, for_graph);
    CUresult result = registry_promote(*address, for_graph ? in_graph : NEED_FIXED);
    struct range *range = result ? NULL : table_use(*address, &offset, false);
    /* The driver would accept the rest of the block that backs a range. */
    if (!range)
        return !result && block_device_address(*address) ? CUDA_ERROR_INVALID_VALUE : result;

    struct backing *backing = range->backing;
    struct segment segment = backing->strategy->segment(backing, offset);
    if (segment.size < size || !segment.device || (writes && !range_is_writable(range))) {
        result = CUDA_ERROR_INVALID_VALUE;
    } else if (!for_graph) {
        work_touches(work, range, offset, size, writes);
    }
    *address = segment.device;
    table_unuse(range);
    return result;
}

struct one_word {
    struct call *call;
    CUdeviceptr *address;
    size_t size;
    bool writes;
};

static CUresult queue_one(struct work *work, void *data)
{
    const struct one_word *word = data;
    CUresult result = translate(word->address, word->size, word->writes, work);

    return result ? result : call_forward(word->call);
}

CUresult api_memop(struct call *call, CUdeviceptr *address, size_t size, bool writes,
                   CUstream stream)
{
    return work_queue(call_stream(call, stream), writes ? WORK_FLAG : WORK_AWAIT, queue_one,
                      &(struct one_word){call, address, size, writes});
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

static bool is_wait(int kind)
{
    return kind == CU_STREAM_MEM_OP_WAIT_VALUE_32 || kind == CU_STREAM_MEM_OP_WAIT_VALUE_64;
}

static CUresult translate_operation(CUstreamBatchMemOpParams *operation, const struct work *work)
{
    int kind = operation->operation;
    bool narrow = kind == CU_STREAM_MEM_OP_WAIT_VALUE_32 || kind == CU_STREAM_MEM_OP_WRITE_VALUE_32;
    CUdeviceptr *address = memop_address(operation);

    /* A reduction's width is not known here; only one of 64 bits can be aligned for it. */
    if (kind == MEM_OP_ATOMIC_REDUCTION)
        narrow = *address % sizeof(uint64_t) ||
                 table_peek(*address + sizeof(uint32_t)).start != table_peek(*address).start;
    return address ? translate(address, narrow ? sizeof(uint32_t) : sizeof(uint64_t),
                               !is_wait(kind), work)
                   : CUDA_SUCCESS;
}

CUresult memops_translate(CUstreamBatchMemOpParams **operations, unsigned count,
                          const struct work *work)
{
    CUstreamBatchMemOpParams *copy = calloc(count, sizeof *copy);
    CUresult result = copy ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;

    for (unsigned i = 0; i < count && !result; i++) {
        copy[i] = (*operations)[i];
        result = translate_operation(&copy[i], work);
    }
    if (result)
        free(copy);
    else
        *operations = copy;
    return result;
}

struct many_words {
    struct call *call;
    CUstreamBatchMemOpParams **operations;
    unsigned count;
};

static CUresult queue_many(struct work *work, void *data)
{
    const struct many_words *words = data;
    CUresult result = memops_translate(words->operations, words->count, work);

    if (!result) {
        result = call_forward(words->call);
        free(*words->operations);
    }
    return result;
}

static CUresult queue_as_wait(struct work *work, void *words)
{
    return work_queue(work->stream, WORK_AWAIT, queue_many, words);
}

/* A batch that both sets flags and waits for them is a wait within a signal. */
CUresult api_memops(struct call *call, CUstreamBatchMemOpParams **operations, unsigned count,
                    CUstream stream)
{
    bool waits = false, signals = false;

    if (!count || !*operations)
        return call_forward(call);
    for (CUstreamBatchMemOpParams *at = *operations; at < *operations + count; at++)
        if (memop_address(at))
            *(is_wait(at->operation) ? &waits : &signals) = true;
    return work_queue(call_stream(call, stream), signals ? WORK_FLAG : WORK_PLAIN,
                      waits ? queue_as_wait : queue_many,
                      &(struct many_words){call, operations, count});
}
