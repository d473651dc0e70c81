/* Running graphs and reading their nodes back, for the two families that make them. No state. */
#ifndef PINSHIM_CONFORMANCE_GRAPHS_H
#define PINSHIM_CONFORMANCE_GRAPHS_H

#include "shapes.h"

CUgraphExec instantiate(CUgraph graph);

/* Instantiates the graph, and only then refills the scene and launches it. */
void answer_replay(const char *call, CUgraph graph);

/* The type and parameters of a node. */
void answer_node(const char *call, CUgraphNode node);

#endif
