#include "board/sim/node.h"

#include <string.h>

static CUresult make_step(struct step *step, int type, const void *params)
{
    return type == NODE_TAGGED ? step_of_tagged(step, params) : step_of_type(step, type, params);
}

CUresult node_add(CUgraphNode *result, CUgraph graph, const CUgraphNode *dependencies, size_t count,
                  int type, const void *params)
{
    struct step step;
    TRY(make_step(&step, type, params));
    return graph_add(result, graph, dependencies, count, &step);
}

CUresult node_destroy(CUgraphNode node)
{
    if (!object_find(node, OBJECT_NODE))
        return CUDA_ERROR_INVALID_VALUE;
    struct node_list *all = &node->graph->nodes;
    for (size_t i = 0; i < all->count; i++)
        node_list_remove(&all->nodes[i]->dependencies, node);
    node_list_remove(all, node);
    object_destroy(node);
    return CUDA_SUCCESS;
}

CUresult node_new_step(CUgraphNode node, int type, const void *params, struct step *step)
{
    if (!object_find(node, OBJECT_NODE))
        return CUDA_ERROR_INVALID_VALUE;
    TRY(make_step(step, type, params));
    return step->type == node->step.type ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult node_set(CUgraphNode node, int type, const void *params)
{
    struct step step;
    TRY(node_new_step(node, type, params, &step));
    return step_copy(&node->step, &step);
}

CUresult node_get(CUgraphNode node, int type, void *params)
{
    if (!object_find(node, OBJECT_NODE) || node->step.type != type)
        return CUDA_ERROR_INVALID_VALUE;
    switch (type) {
    case CU_GRAPH_NODE_TYPE_KERNEL:
        return GIVE((CUDA_KERNEL_NODE_PARAMS *)params, node->step.kernel.params);
    case CU_GRAPH_NODE_TYPE_MEMCPY:
        return GIVE((CUDA_MEMCPY3D *)params, node->step.copy);
    case CU_GRAPH_NODE_TYPE_MEMSET:
        return GIVE((CUDA_MEMSET_NODE_PARAMS *)params, node->step.fill);
    case CU_GRAPH_NODE_TYPE_HOST:
        return GIVE((CUDA_HOST_NODE_PARAMS *)params, node->step.host);
    case CU_GRAPH_NODE_TYPE_GRAPH:
        return GIVE((CUgraph *)params, node->step.child);
    case CU_GRAPH_NODE_TYPE_EVENT_RECORD:
    case CU_GRAPH_NODE_TYPE_WAIT_EVENT:
        return GIVE((CUevent *)params, node->step.event);
    default:
        return GIVE((CUDA_BATCH_MEM_OP_NODE_PARAMS *)params, node->step.values);
    }
}

CUresult node_get_kernel_v1(CUgraphNode node, void *params)
{
    CUDA_KERNEL_NODE_PARAMS whole;
    if (!params)
        return CUDA_ERROR_INVALID_VALUE;
    TRY(node_get(node, CU_GRAPH_NODE_TYPE_KERNEL, &whole));
    memcpy(params, &whole, KERNEL_NODE_PARAMS_V1_SIZE);
    return CUDA_SUCCESS;
}

CUresult node_get_type(CUgraphNode node, int *type)
{
    return object_find(node, OBJECT_NODE) ? GIVE(type, node->step.type) : CUDA_ERROR_INVALID_VALUE;
}

CUresult node_get_dependencies(CUgraphNode node, CUgraphNode *nodes, size_t *count)
{
    if (!object_find(node, OBJECT_NODE))
        return CUDA_ERROR_INVALID_VALUE;
    return node_list_give(&node->dependencies, nodes, count);
}

CUresult node_get_dependents(CUgraphNode node, CUgraphNode *nodes, size_t *count)
{
    struct node_list dependents = {0};
    CUresult result = object_find(node, OBJECT_NODE) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
    for (size_t i = 0; !result && i < node->graph->nodes.count; i++)
        if (node_list_has(&node->graph->nodes.nodes[i]->dependencies, node))
            result = node_list_add(&dependents, node->graph->nodes.nodes[i]);
    if (!result)
        result = node_list_give(&dependents, nodes, count);
    node_list_clear(&dependents);
    return result;
}
