/*
 * For drivers that register whole pages, and so refuse a range that shares one with another.
 * Where host addresses must keep working in kernels, such neighbours share one registration,
 * which is made anew whenever one comes or goes. One lock serialises that, across driver calls.
 */
#ifndef PINSHIM_REGISTRY_JOIN_H
#define PINSHIM_REGISTRY_JOIN_H

#include "shim/strategy/backing.h"

bool join_has_neighbour(const struct request *request);
backing_create_fn join_create;
void join_forked(void);

#endif
