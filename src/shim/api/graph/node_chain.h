/*
 * One copy or memset node cannot cross a seam. Where the range cannot be promoted to get rid of
 * its seams, the node becomes a child graph: a chain with a link for each part. No state.
 */
#ifndef PINSHIM_API_GRAPH_NODE_CHAIN_H
#define PINSHIM_API_GRAPH_NODE_CHAIN_H

#include "shim/transfer/transfer.h"

/*
 * Writes the chain into a graph that is empty or holds an earlier one, whose nodes are reused. An
 * instantiated graph cannot change its shape, so a chain has spare links for later updates. It
 * keeps its length, `*links`, for as long as that is enough.
 */
CUresult node_chain_build(CUgraph graph, const struct transfer *transfer, CUcontext context,
                          bool may_grow, size_t *links);

#endif
