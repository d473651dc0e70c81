#include "board/sim/graph.h"

static void node_withdraw(void *self)
{
    node_list_clear(&((CUgraphNode)self)->dependencies);
}

static void node_finish(void *self)
{
    step_release(&((CUgraphNode)self)->step);
}

static void graph_withdraw(void *self)
{
    CUgraph graph = self;
    for (size_t i = 0; i < graph->nodes.count; i++)
        object_destroy(graph->nodes.nodes[i]);
    node_list_clear(&graph->nodes);
}

CUresult graph_create(CUgraph *result, unsigned flags)
{
    if (!result || flags)
        return CUDA_ERROR_INVALID_VALUE;
    *result = object_new(OBJECT_GRAPH, sizeof **result, NULL, NULL);
    if (!*result)
        return CUDA_ERROR_OUT_OF_MEMORY;
    (*result)->object.withdraw = graph_withdraw;
    return CUDA_SUCCESS;
}

CUresult graph_destroy(CUgraph graph)
{
    if (!object_find(graph, OBJECT_GRAPH) || graph->borrowed)
        return CUDA_ERROR_INVALID_VALUE;
    object_destroy(graph);
    return CUDA_SUCCESS;
}

bool graph_has_all(CUgraph graph, const CUgraphNode *nodes, size_t count)
{
    if (!object_find(graph, OBJECT_GRAPH) || (count && !nodes))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!object_find(nodes[i], OBJECT_NODE) || nodes[i]->graph != graph)
            return false;
    return true;
}

static CUresult node_fill(CUgraphNode node, const struct node_list *dependencies,
                          const struct step *step)
{
    TRY(step_copy(&node->step, step));
    TRY(node_list_merge(&node->dependencies, dependencies));
    if (node->dependencies.count != dependencies->count)
        return CUDA_ERROR_INVALID_VALUE;
    return node_list_add(&node->graph->nodes, node);
}

CUresult graph_add(CUgraphNode *result, CUgraph graph, const CUgraphNode *dependencies,
                   size_t count, const struct step *step)
{
    static unsigned long long last_id;
    if (!result || !graph_has_all(graph, dependencies, count))
        return CUDA_ERROR_INVALID_VALUE;
    CUgraphNode node = object_new(OBJECT_NODE, sizeof *node, NULL, node_finish);
    if (!node)
        return CUDA_ERROR_OUT_OF_MEMORY;
    node->object.withdraw = node_withdraw;
    node->graph = graph;
    node->id = ++last_id;
    CUresult error =
        node_fill(node, &(struct node_list){(CUgraphNode *)dependencies, count, count}, step);
    if (error)
        object_destroy(node);
    else
        *result = node;
    return error;
}

static CUresult clone_nodes(CUgraph clone, const struct node_list *originals)
{
    for (size_t i = 0; i < originals->count; i++) {
        CUgraphNode node = originals->nodes[i];
        TRY(graph_add(&node->clone, clone, NULL, 0, &node->step));
        node->clone->original_id = node->id;
    }
    for (size_t i = 0; i < originals->count; i++) {
        CUgraphNode node = originals->nodes[i];
        for (size_t j = 0; j < node->dependencies.count; j++)
            TRY(node_list_add(&node->clone->dependencies, node->dependencies.nodes[j]->clone));
    }
    return CUDA_SUCCESS;
}

CUresult graph_clone(CUgraph *result, CUgraph original)
{
    CUgraph clone;
    if (!result || !object_find(original, OBJECT_GRAPH))
        return CUDA_ERROR_INVALID_VALUE;
    TRY(graph_create(&clone, 0));
    CUresult error = clone_nodes(clone, &original->nodes);
    if (error)
        object_destroy(clone);
    else
        *result = clone;
    return error;
}

CUresult graph_find_in_clone(CUgraphNode *result, CUgraphNode original, CUgraph clone)
{
    if (!object_find(original, OBJECT_NODE) || !object_find(clone, OBJECT_GRAPH))
        return CUDA_ERROR_INVALID_VALUE;
    for (size_t i = 0; i < clone->nodes.count; i++)
        if (clone->nodes.nodes[i]->original_id == original->id)
            return GIVE(result, clone->nodes.nodes[i]);
    return CUDA_ERROR_INVALID_VALUE;
}

static void set_marks(const struct node_list *list, bool marked)
{
    for (size_t i = 0; i < list->count; i++)
        list->nodes[i]->marked = marked;
}

static bool all_marked(const struct node_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        if (!list->nodes[i]->marked)
            return false;
    return true;
}

void graph_mark_ancestors(CUgraph graph, const struct node_list *nodes)
{
    set_marks(&graph->nodes, false);
    set_marks(nodes, true);
    for (bool grew = true; grew;) {
        grew = false;
        for (size_t i = graph->nodes.count; i-- > 0;) {
            CUgraphNode node = graph->nodes.nodes[i];
            if (node->marked && !all_marked(&node->dependencies)) {
                set_marks(&node->dependencies, true);
                grew = true;
            }
        }
    }
}

/*
 * Of the nodes that are ready the newest goes first, so that a missing edge shows as wrong data.
 * The search goes on from just past the last node taken, which keeps a chain linear in time.
 */
static CUgraphNode next_ready(const struct node_list *nodes, size_t *from)
{
    for (size_t n = 0; n < nodes->count; n++) {
        size_t i = (*from + nodes->count - n) % nodes->count;
        if (!nodes->nodes[i]->marked && all_marked(&nodes->nodes[i]->dependencies)) {
            *from = i + 1;
            return nodes->nodes[i];
        }
    }
    return NULL;
}

CUresult graph_order(CUgraph graph, struct node_list *order)
{
    size_t from = graph->nodes.count - 1;
    set_marks(&graph->nodes, false);
    while (order->count < graph->nodes.count) {
        CUgraphNode node = next_ready(&graph->nodes, &from);
        if (!node)
            return CUDA_ERROR_INVALID_VALUE;
        node->marked = true;
        TRY(node_list_add(order, node));
    }
    return CUDA_SUCCESS;
}

CUresult graph_queue(CUgraph graph, CUstream stream)
{
    struct node_list order = {0};
    CUresult result = graph_order(graph, &order);
    for (size_t i = 0; !result && i < order.count; i++)
        if (!order.nodes[i]->disabled)
            result = step_queue(&order.nodes[i]->step, stream);
    node_list_clear(&order);
    return result;
}

CUresult graph_get_nodes(CUgraph graph, CUgraphNode *nodes, size_t *count, bool only_roots)
{
    struct node_list chosen = {0};
    CUresult result = object_find(graph, OBJECT_GRAPH) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
    for (size_t i = 0; !result && i < graph->nodes.count; i++)
        if (!only_roots || !graph->nodes.nodes[i]->dependencies.count)
            result = node_list_add(&chosen, graph->nodes.nodes[i]);
    if (!result)
        result = node_list_give(&chosen, nodes, count);
    node_list_clear(&chosen);
    return result;
}

CUresult graph_get_edges(CUgraph graph, CUgraphNode *from, CUgraphNode *to, size_t *count)
{
    size_t found = 0;
    if (!object_find(graph, OBJECT_GRAPH) || !count || !from != !to)
        return CUDA_ERROR_INVALID_VALUE;
    for (size_t i = 0; from && i < *count; i++)
        from[i] = to[i] = NULL;
    for (size_t i = 0; i < graph->nodes.count; i++) {
        CUgraphNode node = graph->nodes.nodes[i];
        for (size_t j = 0; j < node->dependencies.count; j++, found++) {
            if (from && found < *count) {
                from[found] = node->dependencies.nodes[j];
                to[found] = node;
            }
        }
    }
    *count = from ? smaller(*count, found) : found;
    return CUDA_SUCCESS;
}

CUresult graph_set_edges(CUgraph graph, const CUgraphNode *from, const CUgraphNode *to,
                         size_t count, bool present)
{
    if (!graph_has_all(graph, from, count) || !graph_has_all(graph, to, count))
        return CUDA_ERROR_INVALID_VALUE;
    for (size_t i = 0; i < count; i++) {
        if (from[i] == to[i] || node_list_has(&to[i]->dependencies, from[i]) == present)
            return CUDA_ERROR_INVALID_VALUE;
        if (present)
            TRY(node_list_add(&to[i]->dependencies, from[i]));
        else
            node_list_remove(&to[i]->dependencies, from[i]);
    }
    return CUDA_SUCCESS;
}
