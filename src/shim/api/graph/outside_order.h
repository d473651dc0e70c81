/*
 * A graph's nodes may signal to another process or API, or wait for one, and no call of the
 * program's comes between those and its kernels. So the instantiated graph gets a host node, which
 * carries the mirrors' changes, before each signal and after each wait. No lock.
 */
#ifndef PINSHIM_API_GRAPH_OUTSIDE_ORDER_H
#define PINSHIM_API_GRAPH_OUTSIDE_ORDER_H

#include "shim/api/api.h"

/* Makes a call that copies `graph`, which has those nodes for that long. */
CUresult outside_order_forward(struct call *call, CUgraph graph);

#endif
