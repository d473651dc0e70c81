/*
 * Kernel nodes: the driver gets translated arguments, and the program reads back its own. They are
 * kept in the node's record, and a graph is used by one thread at a time, so there is no lock.
 */
#ifndef PINSHIM_API_GRAPH_KERNEL_NODE_H
#define PINSHIM_API_GRAPH_KERNEL_NODE_H

#include "shim/api/api.h"
#include "shim/arguments/arguments.h"

/* The call already points at `params`, a copy of the program's. */
CUresult kernel_node_change(struct call *call, const struct node_edit *edit,
                            CUgraphNodeParams *node_params);
/* A launch has just become the last node of this stream's capture. */
void kernel_node_captured(CUstream stream, const CUDA_KERNEL_NODE_PARAMS *launch,
                          const struct arguments *sent);
/* Corrects what the driver has read from a node. */
CUresult kernel_node_restore(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS *params);
/* The driver's own view of a node, by the newest call that it has. */
CUresult kernel_node_read(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS *params);
/* Translates a node again: it may be older than its range's registration. */
CUresult kernel_node_refresh(CUgraphNode node);

#endif
