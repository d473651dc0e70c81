#include "board/sim/exec.h"

#include "board/sim/node.h"
#include "board/sim/stream.h"

enum {
    UPDATED,
    TOPOLOGY_CHANGED = 2,
    TYPE_CHANGED = 3,
    PARAMETERS_CHANGED = 5
};

struct CUgraphExec_st {
    struct object object;
    CUgraph graph;
    uint64_t flags;
};

static void exec_finish(void *self)
{
    CUgraph graph = ((CUgraphExec)self)->graph;
    if (graph) {
        object_destroy(graph);
        object_release(graph);
    }
}

CUresult exec_create(CUgraphExec *result, CUgraph graph, uint64_t flags)
{
    struct node_list order = {0};
    if (!result || !object_find(graph, OBJECT_GRAPH))
        return CUDA_ERROR_INVALID_VALUE;
    CUresult error = graph_order(graph, &order);
    node_list_clear(&order);
    TRY(error);
    CUgraphExec exec = object_new(OBJECT_EXEC, sizeof *exec, NULL, exec_finish);
    if (!exec)
        return CUDA_ERROR_OUT_OF_MEMORY;
    error = graph_clone(&exec->graph, graph);
    if (error) {
        object_destroy(exec);
        return error;
    }
    object_retain(exec->graph);
    exec->flags = flags;
    return GIVE(result, exec);
}

CUresult exec_create_with_params(CUgraphExec *result, CUgraph graph,
                                 struct instantiate_params *params)
{
    if (!params)
        return CUDA_ERROR_INVALID_VALUE;
    CUresult error = exec_create(result, graph, params->flags);
    params->error_node = NULL;
    params->result = error != CUDA_SUCCESS;
    return error;
}

static CUresult check_exec(CUgraphExec exec)
{
    return object_find(exec, OBJECT_EXEC) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult exec_get_flags(CUgraphExec exec, uint64_t *flags)
{
    TRY(check_exec(exec));
    return GIVE(flags, exec->flags);
}

CUresult exec_upload(CUgraphExec exec, CUstream stream)
{
    TRY(check_exec(exec));
    return stream_open(&stream);
}

CUresult exec_launch(CUgraphExec exec, CUstream stream)
{
    TRY(check_exec(exec));
    TRY(stream_open_outside_capture(&stream));
    return graph_queue(exec->graph, stream);
}

/* A node may also be in a child graph. */
static CUgraphNode find_clone(CUgraph graph, CUgraphNode original)
{
    CUgraphNode found = NULL;
    if (graph_find_in_clone(&found, original, graph) == CUDA_SUCCESS)
        return found;
    for (size_t i = 0; !found && i < graph->nodes.count; i++)
        if (graph->nodes.nodes[i]->step.type == CU_GRAPH_NODE_TYPE_GRAPH)
            found = find_clone(graph->nodes.nodes[i]->step.child, original);
    return found;
}

static CUresult exec_node(CUgraphExec exec, CUgraphNode *node)
{
    TRY(check_exec(exec));
    *node = find_clone(exec->graph, *node);
    return *node ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static bool is_linear(const struct copy *copy)
{
    return copy->height == 1 && copy->depth == 1;
}

static bool same_side(const struct side *old, const struct side *new)
{
    return old->address == new->address && old->pitch == new->pitch &&
           old->layer_pitch == new->layer_pitch;
}

/* An instantiated copy keeps its kinds of memory, and only a linear one changes at all. */
static bool copy_can_become(const struct step *before, const struct step *after)
{
    const struct copy *old = &before->work.copy, *new = &after->work.copy;
    if (before->copy.srcMemoryType != after->copy.srcMemoryType ||
        before->copy.dstMemoryType != after->copy.dstMemoryType ||
        old->from.on_host != new->from.on_host || old->to.on_host != new->to.on_host)
        return false;
    return (is_linear(old) && is_linear(new)) ||
           (old->width == new->width && old->height == new->height &&
            old->depth == new->depth &&same_side(&old->from, &new->from) &&
            same_side(&old->to, &new->to));
}

static bool fill_can_become(const CUDA_MEMSET_NODE_PARAMS *old, const CUDA_MEMSET_NODE_PARAMS *new)
{
    return old->height == new->height &&
           (old->height == 1 || (old->width == new->width && old->pitch == new->pitch &&
                                 old->elementSize == new->elementSize));
}

static int compare_graphs(CUgraph old, CUgraph new, CUgraphNode *culprit);

static int compare_steps(const struct step *old, const struct step *new, CUgraphNode *culprit)
{
    if (old->type != new->type)
        return TYPE_CHANGED;
    if (old->type == CU_GRAPH_NODE_TYPE_GRAPH)
        return compare_graphs(old->child, new->child, culprit);
    if (old->type == CU_GRAPH_NODE_TYPE_MEMCPY && !copy_can_become(old, new))
        return PARAMETERS_CHANGED;
    if (old->type == CU_GRAPH_NODE_TYPE_MEMSET && !fill_can_become(&old->fill, &new->fill))
        return PARAMETERS_CHANGED;
    return UPDATED;
}

static bool same_edges(const struct node_list *old, const struct node_list *new)
{
    if (old->count != new->count)
        return false;
    for (size_t i = 0; i < old->count; i++)
        if (old->nodes[i]->place != new->nodes[i]->place)
            return false;
    return true;
}

static int compare_graphs(CUgraph old, CUgraph new, CUgraphNode *culprit)
{
    if (old->nodes.count != new->nodes.count)
        return TOPOLOGY_CHANGED;
    for (size_t i = 0; i < old->nodes.count; i++)
        old->nodes.nodes[i]->place = new->nodes.nodes[i]->place = i;
    for (size_t i = 0; i < old->nodes.count; i++) {
        CUgraphNode before = old->nodes.nodes[i], after = new->nodes.nodes[i];
        *culprit = after;
        if (!same_edges(&before->dependencies, &after->dependencies))
            return TOPOLOGY_CHANGED;
        TRY(compare_steps(&before->step, &after->step, culprit));
    }
    *culprit = NULL;
    return UPDATED;
}

/* Child graphs change in place, so that their nodes are still found by the originals. */
static CUresult update_step(struct step *old, const struct step *new)
{
    if (old->type != CU_GRAPH_NODE_TYPE_GRAPH)
        return step_copy(old, new);
    for (size_t i = 0; i < old->child->nodes.count; i++)
        TRY(update_step(&old->child->nodes.nodes[i]->step, &new->child->nodes.nodes[i]->step));
    return CUDA_SUCCESS;
}

CUresult exec_set_node(CUgraphExec exec, CUgraphNode node, int type, const void *params)
{
    struct step step;
    CUgraphNode culprit;
    TRY(exec_node(exec, &node));
    TRY(node_new_step(node, type, params, &step));
    if (compare_steps(&node->step, &step, &culprit) != UPDATED)
        return step.type == CU_GRAPH_NODE_TYPE_GRAPH ? ERROR_GRAPH_EXEC_UPDATE_FAILURE
                                                     : CUDA_ERROR_INVALID_VALUE;
    return update_step(&node->step, &step);
}

static CUresult switchable_node(CUgraphExec exec, CUgraphNode *node)
{
    TRY(exec_node(exec, node));
    return (*node)->step.type <= CU_GRAPH_NODE_TYPE_MEMSET ? CUDA_SUCCESS
                                                           : CUDA_ERROR_INVALID_VALUE;
}

CUresult exec_set_enabled(CUgraphExec exec, CUgraphNode node, unsigned enabled)
{
    TRY(switchable_node(exec, &node));
    node->disabled = !enabled;
    return CUDA_SUCCESS;
}

CUresult exec_get_enabled(CUgraphExec exec, CUgraphNode node, unsigned *enabled)
{
    TRY(switchable_node(exec, &node));
    return GIVE(enabled, !node->disabled);
}

CUresult exec_update(CUgraphExec exec, CUgraph graph, CUgraphNode *culprit, int *outcome)
{
    struct step wanted;
    CUgraphNode first_difference = NULL;
    TRY(check_exec(exec));
    TRY(step_child(&wanted, graph));
    TRY(GIVE(outcome, compare_graphs(exec->graph, graph, &first_difference)));
    if (culprit)
        *culprit = first_difference;
    if (*outcome != UPDATED)
        return ERROR_GRAPH_EXEC_UPDATE_FAILURE;
    return update_step(&(struct step){CU_GRAPH_NODE_TYPE_GRAPH, .child = exec->graph}, &wanted);
}

CUresult exec_update_v2(CUgraphExec exec, CUgraph graph, struct update_result *result)
{
    if (!result)
        return CUDA_ERROR_INVALID_VALUE;
    result->from_node = NULL;
    return exec_update(exec, graph, &result->node, &result->result);
}
