#include "shim/api/graph/node.h"

#include <stdlib.h>

int node_type(CUgraphNode node)
{
    int type = GENERIC_NODE;

    DRIVER(GraphNodeGetType, node, &type);
    return type;
}

CUgraph node_child(CUgraphNode node)
{
    CUgraph child = NULL;

    if (node_type(node) == CU_GRAPH_NODE_TYPE_GRAPH)
        DRIVER(GraphChildGraphNodeGetGraph, node, &child);
    return child;
}

CUresult graph_walk(CUgraph graph, node_visit_fn *visit, void *data)
{
    size_t count = 0;
    CUresult result = DRIVER(GraphGetNodes, graph, NULL, &count);

    if (result || !count)
        return result;

    CUgraphNode *nodes = calloc(count, sizeof(CUgraphNode));
    result = nodes ? DRIVER(GraphGetNodes, graph, nodes, &count) : CUDA_ERROR_OUT_OF_MEMORY;
    for (size_t i = 0; i < count && !result; i++) {
        CUgraph child = node_child(nodes[i]);
        if (!(result = visit(graph, nodes[i], data)) && child)
            result = graph_walk(child, visit, data);
    }
    free(nodes);
    return result;
}
