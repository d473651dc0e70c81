/* Lists of graph nodes, which keep their members alive. Under sim_lock. */
#ifndef PINSHIM_BOARD_SIM_NODE_LIST_H
#define PINSHIM_BOARD_SIM_NODE_LIST_H

#include "board/sim/call.h"

struct node_list {
    CUgraphNode *nodes;
    size_t count, capacity;
};

CUresult node_list_add(struct node_list *list, CUgraphNode node);
bool node_list_has(const struct node_list *list, CUgraphNode node);

/* Adds those of `more` that the list lacks. */
CUresult node_list_merge(struct node_list *list, const struct node_list *more);
void node_list_remove(struct node_list *list, CUgraphNode node);
void node_list_clear(struct node_list *list);

/* Answers a getter: the count alone if `nodes` is NULL, else as many as fit, and then NULLs. */
CUresult node_list_give(const struct node_list *list, CUgraphNode *nodes, size_t *count);

#endif
