/*
 * Clean-up that the driver does only once the GPU is idle, such as unregistering or freeing pinned
 * memory. A running kernel may be waiting for the caller, so it is put off until a call of the
 * program's finds no work unfinished. LOCK_TIMELINES guards the list, since LOCK_LULL is held while
 * an entry runs, which may take long.
 */
#ifndef PINSHIM_GPU_IDLE_WORK_H
#define PINSHIM_GPU_IDLE_WORK_H

#include "shim/gpu/abi.h"

#include <stdbool.h>

typedef void lull_fn(void *data, bool context_ended);

/* Runs it now if no work is known to be unfinished, or if there is no memory to note it in. */
void lull_defer(CUcontext context, lull_fn *run, void *data);
/* Runs what is waiting if the GPU is idle. Never waits for a kernel. */
void lull_look_for(void);
/* The caller may wait for the GPU now. */
void lull_reached(void);
/* NULL stands for every context. */
void lull_context_ended(CUcontext context);

#endif
