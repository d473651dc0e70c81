/* Shows graph nodes as the program made them, and keeps their records in step with the graphs. */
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
    int type = GENERIC_NODE;

    return node_record_get(node, record) && record->parts &&
           !DRIVER(GraphNodeGetType, node, &type) && type == CU_GRAPH_NODE_TYPE_GRAPH;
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

CUgraph graph_in_node(CUgraphNode node)
{
    CUgraph child = NULL;
    int type = GENERIC_NODE;

    if (!DRIVER(GraphNodeGetType, node, &type) && type == CU_GRAPH_NODE_TYPE_GRAPH)
        DRIVER(GraphChildGraphNodeGetGraph, node, &child);
    return child;
}

CUresult graph_each_node(CUgraph graph, CUresult (*visit)(CUgraphNode node, void *data), void *data)
{
    size_t count = 0;
    CUresult result = DRIVER(GraphGetNodes, graph, NULL, &count);

    if (result || !count)
        return result;

    CUgraphNode *nodes = calloc(count, sizeof(CUgraphNode));
    result = nodes ? DRIVER(GraphGetNodes, graph, nodes, &count) : CUDA_ERROR_OUT_OF_MEMORY;
    for (size_t i = 0; i < count && !result; i++)
        result = visit(nodes[i], data);
    free(nodes);
    return result;
}

static CUresult drop_record(CUgraphNode node, void *unused)
{
    CUgraph child = graph_in_node(node);

    node_record_drop(node);
    return child ? graph_each_node(child, drop_record, unused) : CUDA_SUCCESS;
}

CUresult api_node_destroy(struct call *call, CUgraphNode node)
{
    if (node && node_record_any())
        drop_record(node, NULL);
    return call_forward(call);
}

CUresult api_graph_destroy(struct call *call, CUgraph graph)
{
    if (graph && node_record_any())
        graph_each_node(graph, drop_record, NULL);
    return call_forward(call);
}

static CUresult copy_record(CUgraphNode node, void *clone)
{
    struct node_record record;
    CUgraphNode twin = NULL;

    if (!node_record_get(node, &record) || record.memops)
        return CUDA_SUCCESS;

    CUresult result = DRIVER(GraphNodeFindInClone, &twin, node, clone);
    if (result)
        return result;
    if (record.arguments && !(record.arguments = node_arguments_clone(record.arguments)))
        return CUDA_ERROR_OUT_OF_MEMORY;
    if (node_record_put(twin, &record))
        return CUDA_SUCCESS;
    node_arguments_free(record.arguments);
    return CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult api_graph_clone(struct call *call, const CUgraph *clone, CUgraph graph)
{
    CUresult result = call_forward(call);

    if (!result && node_record_any() && (result = graph_each_node(graph, copy_record, *clone))) {
        graph_each_node(*clone, drop_record, NULL);
        DRIVER(GraphDestroy, *clone);
    }
    return result;
}

/* A child graph is a clone too. Nodes whose records cannot be copied read back by a guess. */
CUresult api_graph_embed(struct call *call, const CUgraphNode *node, CUgraph graph)
{
    CUresult result = call_forward(call);
    CUgraph child = !result && node_record_any() ? graph_in_node(*node) : NULL;

    if (child)
        graph_each_node(graph, copy_record, child);
    return result;
}
