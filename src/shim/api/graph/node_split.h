/*
 * One copy or memset node cannot cross a seam. Where the range cannot be promoted to get rid of
 * its seams, the node becomes a child graph: a node for each part, one after the other. No state.
 */
#ifndef PINSHIM_API_GRAPH_NODE_SPLIT_H
#define PINSHIM_API_GRAPH_NODE_SPLIT_H

#include "shim/transfer/transfer.h"

/*
 * Writes the parts into a graph that is empty or has earlier ones, whose nodes are reused. An
 * instantiated graph cannot change its shape, so there are spare parts for later updates. It
 * keeps its length, `*parts`, for as long as that is enough.
 */
CUresult node_split_build(CUgraph graph, const struct transfer *transfer, CUcontext context,
                          bool may_grow, size_t *parts);

#endif
