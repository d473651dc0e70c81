/* Keeps the nodes' records and kept addresses in step as graphs are made, copied and destroyed. */
#include "shim/api/graph/kept_address.h"
#include "shim/api/graph/kernel_node.h"
#include "shim/api/graph/node.h"
#include "shim/api/graph/node_record.h"

static bool knows_any_node(void)
{
    return node_record_any() || kept_any();
}

static CUresult forget(CUgraph owner, CUgraphNode node, void *unused)
{
    (void)owner, (void)unused;
    node_record_drop(node);
    kept_drop(node, NULL);
    return CUDA_SUCCESS;
}

CUresult api_node_destroy(struct call *call, CUgraphNode node)
{
    if (node && knows_any_node()) {
        CUgraph child = node_child(node);
        forget(NULL, node, NULL);
        if (child)
            graph_walk(child, forget, NULL);
    }
    return call_forward(call);
}

CUresult api_graph_destroy(struct call *call, CUgraph graph)
{
    if (graph && knows_any_node())
        graph_walk(graph, forget, NULL);
    return call_forward(call);
}

static CUresult read_node(CUgraphNode node, CUgraphNodeParams *params)
{
    size_t size;
    void *fields = node_fields(params, params->type, &size);

    switch (params->type) {
    case CU_GRAPH_NODE_TYPE_KERNEL:
        return kernel_node_read(node, fields);
    case CU_GRAPH_NODE_TYPE_MEMCPY:
        return DRIVER(GraphMemcpyNodeGetParams, node, fields);
    case CU_GRAPH_NODE_TYPE_MEMSET:
        return DRIVER(GraphMemsetNodeGetParams, node, fields);
    case CU_GRAPH_NODE_TYPE_BATCH_MEM_OP:
        return DRIVER(GraphBatchMemOpNodeGetParams, node, fields);
    default:
        return CUDA_ERROR_INVALID_VALUE;
    }
}

/* For a node that no hook has added, such as a captured one. */
static CUresult keep_unseen(CUgraph owner, CUgraphNode node, void *unused)
{
    CUgraphNodeParams params = {.type = node_type(node)};

    (void)owner, (void)unused;
    if (!kept_by(node) && !read_node(node, &params))
        kept_set(node, node, &params);
    return CUDA_SUCCESS;
}

CUresult api_graph_captured(CUresult result, const CUgraph *graph)
{
    if (!result && graph && *graph && table_is_needed())
        graph_walk(*graph, keep_unseen, NULL);
    return result;
}

/* The driver finds no twin for a node within a child graph, which then reads back by a guess. */
static CUresult copy_to_twin(CUgraph owner, CUgraphNode node, void *graphs)
{
    CUgraph original = ((CUgraph *)graphs)[0], clone = ((CUgraph *)graphs)[1], child;
    CUgraphNode twin = NULL;
    struct node_record record;
    bool has_record = node_record_get(node, &record);

    if (owner != original || !(has_record || kept_by(node) || node_child(node)))
        return CUDA_SUCCESS;

    CUresult result = DRIVER(GraphNodeFindInClone, &twin, node, clone);
    if (result)
        return result;
    kept_copy(twin, twin, node);
    if ((child = node_child(twin)))
        graph_walk(child, keep_unseen, NULL);
    return !has_record || node_record_clone(twin, record) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult api_graph_clone(struct call *call, const CUgraph *clone, CUgraph graph)
{
    CUresult result = call_forward(call);

    if (!result && knows_any_node() &&
        (result = graph_walk(graph, copy_to_twin, (CUgraph[]){graph, *clone}))) {
        graph_walk(*clone, forget, NULL);
        DRIVER(GraphDestroy, *clone);
    }
    return result;
}

/* A child graph is a clone too. Nodes whose records cannot be copied read back by a guess. */
CUresult api_graph_embed(struct call *call, const CUgraphNode *node, CUgraph graph)
{
    CUresult result = call_forward(call);
    CUgraph child = !result && knows_any_node() ? node_child(*node) : NULL;

    if (child && graph_walk(graph, copy_to_twin, (CUgraph[]){graph, child}))
        graph_walk(child, keep_unseen, NULL);
    return result;
}
