/*
 * Learns a kernel's layout with the calls of CUDA 10.2, from nodes of a graph that never runs. The
 * longest packed buffer that a node takes gives the parameters' total size. A node that is given a
 * list of marked values then shows where each one went, and how much of it.
 *
 * No old driver could be tried, so nothing is taken on trust. The driver gets no null entry and no
 * short argument, no module is loaded (which may wait for a running kernel), and what it hands back
 * is read under a fault guard. Each layout proves itself: in two nodes with different marks, every
 * parameter must lie where the node's list points, and together they must fill the total exactly.
 * No state but a counter.
 */
#ifndef PINSHIM_ARGUMENTS_LAYOUT_PROBE_H
#define PINSHIM_ARGUMENTS_LAYOUT_PROBE_H

#include "shim/arguments/layout.h"

/* Appends to an empty layout. NOT_SUPPORTED if the proof fails. `launch.func` is no CUkernel. */
CUresult layout_probe(CUDA_KERNEL_NODE_PARAMS launch, struct layout **layout);

#endif
