/* Graphs and their nodes. Guarded by sim_lock. */
#ifndef PINSHIM_BOARD_SIM_GRAPH_H
#define PINSHIM_BOARD_SIM_GRAPH_H

#include "board/sim/node_list.h"
#include "board/sim/object.h"
#include "board/sim/step.h"

struct CUgraphNode_st {
    struct object object;
    CUgraph graph;
    struct step step;
    struct node_list dependencies;
    unsigned long long id, original_id; /* the second is that of the node it was cloned from */
    bool disabled;

    /* Scratch for one walk of the graph. */
    bool marked;
    size_t place;
    CUgraphNode clone;
};

struct CUgraph_st {
    struct object object;
    struct node_list nodes; /* in the order added */
    bool borrowed;          /* a node, a capture or an executable graph owns it */
};

bool graph_has_all(CUgraph graph, const CUgraphNode *nodes, size_t count);
CUresult graph_add(CUgraphNode *result, CUgraph graph, const CUgraphNode *dependencies,
                   size_t count, const struct step *step);

/* Sets `marked` on these nodes and all that they depend on, and clears it on the rest. */
void graph_mark_ancestors(CUgraph graph, const struct node_list *nodes);

/* Lists the nodes in an order in which they can run. INVALID_VALUE if there is a cycle. */
CUresult graph_order(CUgraph graph, struct node_list *order);
CUresult graph_queue(CUgraph graph, CUstream stream);

CUresult graph_create(CUgraph *result, unsigned flags);
CUresult graph_destroy(CUgraph graph);
CUresult graph_clone(CUgraph *result, CUgraph original);
CUresult graph_find_in_clone(CUgraphNode *result, CUgraphNode original, CUgraph clone);
CUresult graph_get_nodes(CUgraph graph, CUgraphNode *nodes, size_t *count, bool only_roots);
CUresult graph_get_edges(CUgraph graph, CUgraphNode *from, CUgraphNode *to, size_t *count);
CUresult graph_set_edges(CUgraph graph, const CUgraphNode *from, const CUgraphNode *to,
                         size_t count, bool present);

#endif
