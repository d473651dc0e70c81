/*
 * The addresses in registered ranges that graphs and textures keep. The program may unregister a
 * range and register it again meanwhile, so its pinned memory must serve no other buffer until the
 * keeper is changed or destroyed. LOCK_NODE_RECORDS guards them. Hold no range.
 *
 * A keeper is the handle of a node, of an instantiated graph or of a texture. An instantiated
 * graph files each address under the node that it came from. If memory runs out, nothing is kept.
 */
#ifndef PINSHIM_API_GRAPH_KEPT_ADDRESS_H
#define PINSHIM_API_GRAPH_KEPT_ADDRESS_H

#include "shim/api/api.h"

/* Keeps an address that the driver was given, if it is in a range. */
void kept_add(const void *keeper, CUgraphNode node, uintptr_t address);
/* Replaces what is filed under a node by the addresses in the parameters that the driver got. */
void kept_set(const void *keeper, CUgraphNode node, const CUgraphNodeParams *params);
/* Makes the call that adds or updates a node, with `params`, and then does that. */
CUresult kept_edit(struct call *call, const struct node_edit *edit,
                   const CUgraphNodeParams *params);
/* Adds all that `from` keeps. */
void kept_copy(const void *keeper, CUgraphNode node, const void *from);
/* NULL stands for every node. */
void kept_drop(const void *keeper, CUgraphNode node);

bool kept_any(void);
bool kept_by(const void *keeper);
/* A host address whose kept device address now leads to other memory; or 0. */
uintptr_t kept_astray(const void *keeper);

#endif
