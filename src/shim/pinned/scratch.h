/*
 * Pinned bytes that last as long as their context, for questions and copies that need any.
 * LOCK_CONTEXTS guards the list.
 */
#ifndef PINSHIM_PINNED_SCRATCH_H
#define PINSHIM_PINNED_SCRATCH_H

#include "shim/gpu/abi.h"

enum {
    SCRATCH_BYTES = 64
};

/* It is zero at first. Never waits for the GPU. */
CUresult scratch_get(CUcontext context, uintptr_t *host);
/* Only when the context is sure to end, or has: a graph may name them. NULL stands for all. */
void scratch_give_back(CUcontext context);

#endif
