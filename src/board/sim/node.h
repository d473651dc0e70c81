/*
 * The calls that add, read and change one graph node. Under sim_lock. A `type` is a
 * CU_GRAPH_NODE_TYPE, or NODE_TAGGED where `params` is a CUgraphNodeParams.
 */
#ifndef PINSHIM_BOARD_SIM_NODE_H
#define PINSHIM_BOARD_SIM_NODE_H

#include "board/sim/graph.h"

enum {
    NODE_TAGGED = -1
};

/* A step to replace a node's own, which must be of the same type. */
CUresult node_new_step(CUgraphNode node, int type, const void *params, struct step *step);

CUresult node_add(CUgraphNode *result, CUgraph graph, const CUgraphNode *dependencies, size_t count,
                  int type, const void *params);
CUresult node_destroy(CUgraphNode node);
CUresult node_set(CUgraphNode node, int type, const void *params);
CUresult node_get(CUgraphNode node, int type, void *params);
CUresult node_get_kernel_v1(CUgraphNode node, void *params);
CUresult node_get_type(CUgraphNode node, int *type);
CUresult node_get_dependencies(CUgraphNode node, CUgraphNode *nodes, size_t *count);
CUresult node_get_dependents(CUgraphNode node, CUgraphNode *nodes, size_t *count);

#endif
