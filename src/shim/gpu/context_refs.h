/*
 * The references to contexts that the program was seen to take. A runtime can take more through
 * the driver's private tables, so a count of one means that the next release may be the last, no
 * more. LOCK_CONTEXTS guards the list.
 */
#ifndef PINSHIM_GPU_CONTEXT_REFS_H
#define PINSHIM_GPU_CONTEXT_REFS_H

#include "shim/gpu/driver.h"

void context_ref_taken(CUcontext context, CUdevice device, bool primary);
/* Drops one reference, and says whether others are known to remain. */
bool context_ref_dropped(CUcontext context);
/* NULL stands for every context. */
void context_refs_ended(CUcontext context);

/* The device's primary context if it is active, without keeping it alive. */
CUcontext context_primary(CUdevice device);
/* The same if the program was seen to retain it, though it may be ending. */
CUcontext context_known_primary(CUdevice device);
bool context_primary_is_active(CUdevice device);

#endif
