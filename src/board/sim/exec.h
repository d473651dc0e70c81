/* Executable graphs. Guarded by sim_lock. */
#ifndef PINSHIM_BOARD_SIM_EXEC_H
#define PINSHIM_BOARD_SIM_EXEC_H

#include "board/sim/call.h"

CUresult exec_create(CUgraphExec *result, CUgraph graph, uint64_t flags);
CUresult exec_create_with_params(CUgraphExec *result, CUgraph graph,
                                 struct instantiate_params *params);
CUresult exec_get_flags(CUgraphExec exec, uint64_t *flags);
CUresult exec_upload(CUgraphExec exec, CUstream stream);
CUresult exec_launch(CUgraphExec exec, CUstream stream);

/* `node` is in the graph that `exec` was made from. The rest is as for node_set. */
CUresult exec_set_node(CUgraphExec exec, CUgraphNode node, int type, const void *params);
CUresult exec_set_enabled(CUgraphExec exec, CUgraphNode node, unsigned enabled);
CUresult exec_get_enabled(CUgraphExec exec, CUgraphNode node, unsigned *enabled);
CUresult exec_update(CUgraphExec exec, CUgraph graph, CUgraphNode *culprit, int *outcome);
CUresult exec_update_v2(CUgraphExec exec, CUgraph graph, struct update_result *result);

#endif
