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

static struct kernel_node_params kernel_params(CUgraphNode node)
{
    struct kernel_node_params params = node->step.kernel;
    for (size_t i = 0; i < KERNEL_MAX_ARGUMENTS; i++)
        node->arguments[i] = &node->step.work.launch.arguments[i];
    params.arguments = node->arguments;
    params.extra = NULL;
    return params;
}

CUresult node_get(CUgraphNode node, int type, void *params)
{
    if (!object_find(node, OBJECT_NODE) || node->step.type != type)
        return CUDA_ERROR_INVALID_VALUE;
    switch (type) {
    case CU_GRAPH_NODE_TYPE_KERNEL:
        return GIVE((struct kernel_node_params *)params, kernel_params(node));
    case CU_GRAPH_NODE_TYPE_MEMCPY:
        return GIVE((CUDA_MEMCPY3D *)params, node->step.copy);
    case CU_GRAPH_NODE_TYPE_MEMSET:
        return GIVE((CUDA_MEMSET_NODE_PARAMS *)params, node->step.fill);
    case CU_GRAPH_NODE_TYPE_HOST:
        return GIVE((CUDA_HOST_NODE_PARAMS *)params, node->step.host);
    case CU_GRAPH_NODE_TYPE_GRAPH:
        return GIVE((CUgraph *)params, node->step.child);
    default:
        return GIVE((CUDA_BATCH_MEM_OP_NODE_PARAMS *)params, node->step.values);
    }
}

/* The second form adds a library kernel and its context, and this driver has no libraries. */
CUresult node_get_kernel_v2(CUgraphNode node, void *params)
{
    TRY(node_get(node, CU_GRAPH_NODE_TYPE_KERNEL, params));
    memset((struct kernel_node_params *)params + 1, 0, 2 * sizeof(void *));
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
