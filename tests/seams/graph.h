/* Graphs that are destroyed when the case ends. */
#ifndef PINSHIM_TEST_GRAPH_H
#define PINSHIM_TEST_GRAPH_H

#include "scene.h"

CUgraph graph_create(void);
CUgraph graph_clone(CUgraph original);
/* Captures the scene's stream in global mode, where a careless call by the shim would spoil it. */
void graph_begin_capture(struct scene *scene);
CUgraph graph_end_capture(struct scene *scene);
CUgraphExec graph_instantiate(CUgraph graph);
/* Launches it on the scene's stream, and waits. */
void graph_run(struct scene *scene, CUgraphExec exec);

#endif
