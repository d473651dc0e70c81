/* The ranges that share a page with a new one, on a driver that registers whole pages. No state. */
#ifndef PINSHIM_REGISTRY_NEIGHBOURS_H
#define PINSHIM_REGISTRY_NEIGHBOURS_H

#include "shim/strategy/backing.h"

bool neighbours_exist(const struct request *request);
/* Moves those that the driver has registered singly to the strategy that shares pages. */
void neighbours_adopt(const struct request *request);

#endif
