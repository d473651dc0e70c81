/*
 * Events behind queued copies, so that their owner can wait for its own copies and no other work.
 * A leaf lock guards the queue; a fence is taken out of it before the driver is asked about it.
 */
#ifndef PINSHIM_GPU_FENCE_H
#define PINSHIM_GPU_FENCE_H

#include "shim/gpu/context.h"

/* If no event can be had, it waits for the stream instead. */
CUresult fence_record(const void *owner, CUstream stream);
CUresult fence_wait(const void *owner);

void fence_forget_owner(const void *owner);
/* NULL stands for every context. */
void fence_forget_context(CUcontext context);
void fence_forked(void);

#endif
