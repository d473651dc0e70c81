/*
 * Two pinned bytes that last as long as their context, for questions and copies that need any.
 * LOCK_CONTEXTS guards the list.
 */
#ifndef PINSHIM_GPU_SCRATCH_H
#define PINSHIM_GPU_SCRATCH_H

#include "shim/gpu/abi.h"

CUresult scratch_get(CUcontext context, uintptr_t *host);
/* Only when the context is sure to end, or has: a graph may name them. NULL stands for all. */
void scratch_give_back(CUcontext context);

#endif
