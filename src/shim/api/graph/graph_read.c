/* Shows graph nodes as the program made them. */
#include "shim/api/graph/kernel_node.h"
#include "shim/api/graph/node.h"
#include "shim/api/graph/node_record.h"
#include "shim/api/memop.h"
#include "shim/order/host_function.h"
#include "shim/pinned/pool.h"
#include "shim/registry/translation.h"

#include <stdlib.h>

static bool is_split(CUgraphNode node, struct node_record *record)
{
    return node_record_get(node, record) && record->parts && node_child(node);
}

/* For a captured node, which has no record: the address that the program most likely gave. */
static uintptr_t translate_back(uintptr_t address, bool is_host)
{
    size_t offset;
    struct range *range =
        table_use(is_host ? block_device_address(address) : address, &offset, false);

    if (range && (is_host || range->host_address_in_graph))
        address = range->host + offset;
    else if (!range && !is_host)
        address = translation_back(address);
    table_unuse(range);
    return address;
}

static void restore_transfer(CUgraphNode node, CUgraphNodeParams *params)
{
    struct box box = node_box(params);
    struct node_record record;
    bool recorded = node_record_get(node, &record) && record.params.type == params->type;

    for (enum side side = FROM; side < SIDES; side++) {
        struct operand *end = &box.ends[side];
        if (!operand_is_memory(end))
            continue;
        if (recorded && record.translated[side] == end->address) {
            struct operand given = node_box(&record.params).ends[side];
            given.type = end->type;
            *end = given;
        } else {
            end->address = translate_back(end->address, end->type == CU_MEMORYTYPE_HOST);
        }
    }
    node_set_box(params, &box);
}

static bool was_given(const struct node_record *record, unsigned index, CUdeviceptr address)
{
    const CUdeviceptr *given = record->memops && index < record->params.memOp.count
                                   ? memop_address(&record->memops[index])
                                   : NULL;

    return given && *given == address;
}

/* The list belongs to the driver, so a corrected copy is kept with the node's record. */
static CUresult restore_memops(CUgraphNode node, CUDA_BATCH_MEM_OP_NODE_PARAMS *params)
{
    struct node_record record = {0};
    CUstreamBatchMemOpParams *copy = params->count ? calloc(params->count, sizeof *copy) : NULL;
    bool changed = false;

    if (params->count && !copy)
        return CUDA_ERROR_OUT_OF_MEMORY;
    node_record_get(node, &record);
    for (unsigned i = 0; i < params->count; i++) {
        copy[i] = params->paramArray[i];
        CUdeviceptr *address = memop_address(&copy[i]);
        if (address && !was_given(&record, i, *address)) {
            CUdeviceptr given = translate_back(*address, false);
            changed |= given != *address;
            *address = given;
        }
    }
    record = (struct node_record){
        .params = {.type = CU_GRAPH_NODE_TYPE_BATCH_MEM_OP, .memOp.count = params->count},
        .memops = copy};
    if (changed && node_record_put(node, &record)) {
        params->paramArray = copy;
        return CUDA_SUCCESS;
    }
    free(copy);
    return changed ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
}

CUresult api_node_read(struct call *call, CUgraphNode node, int type, void *params)
{
    struct node_record record;
    CUgraphNodeParams read = {.type = node_type_of(type)};
    size_t size;

    if (params && is_split(node, &record)) {
        if (type != GENERIC_NODE && type != record.params.type)
            return CUDA_ERROR_INVALID_VALUE;
        const void *given = node_fields(&record.params, type, &size);
        memcpy(params, given, size);
        return CUDA_SUCCESS;
    }

    CUresult result = call_forward(call);
    if (result || !params)
        return result;

    void *fields = node_fields(&read, type, &size);
    memcpy(fields, params, size);
    if (read.type == CU_GRAPH_NODE_TYPE_HOST)
        host_function_unwrap_node(&read.host);
    else if (table_is_needed() && read.type == CU_GRAPH_NODE_TYPE_KERNEL)
        result = kernel_node_restore(node, &read.kernel);
    else if (table_is_needed() && node_is_transfer(&read))
        restore_transfer(node, &read);
    else if (table_is_needed() && read.type == CU_GRAPH_NODE_TYPE_BATCH_MEM_OP)
        result = restore_memops(node, &read.memOp);
    memcpy(params, fields, size);
    return result;
}

CUresult api_node_type(struct call *call, CUgraphNode node, int *type)
{
    struct node_record record;
    CUresult result = call_forward(call);

    if (!result && is_split(node, &record))
        *type = record.params.type;
    return result;
}
