/*
 * A run is a row of ranges with no byte between them, such as the slices of one table. A kernel may
 * index across it from any one address, so it must lie in one block. Use no range meanwhile for
 * these.
 */
#ifndef PINSHIM_REGISTRY_RUN_H
#define PINSHIM_REGISTRY_RUN_H

#include "os/basics.h"

/* Before a range is fixed in place: moves it, and all of its run that can move, into one block. */
void run_gather(uintptr_t host, const char *cause);
/* Kernels get this range's address, and so reach the ranges that its block has beside it. */
void run_open_to_kernels(uintptr_t host);
/* For a new range: joins it to neighbours that kernels reach already, if their block has room. */
void run_extend_to(uintptr_t host);
/* For a new range whose old lease a graph has kept. It goes back there, whatever its run. */
void run_return_to_graph(uintptr_t host);

#endif
