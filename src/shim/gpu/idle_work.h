/*
 * Clean-up that the driver does only once the GPU is idle, such as unregistering or freeing pinned
 * memory. A running kernel may be waiting for the caller, so it is put off until a call of the
 * program's finds no work unfinished. LOCK_TIMELINES guards the list, since LOCK_IDLE_WORK is held
 * while an entry runs, which may take long.
 */
#ifndef PINSHIM_GPU_IDLE_WORK_H
#define PINSHIM_GPU_IDLE_WORK_H

#include "shim/gpu/abi.h"

#include <stdbool.h>

typedef void idle_work_fn(void *data, bool context_ended);

/* Runs it now if no work is known to be unfinished, or if there is no memory to note it in. */
void idle_work_defer(CUcontext context, idle_work_fn *run, void *data);
/* Runs what is waiting if the GPU is idle. Never waits for a kernel. */
void idle_work_run_if_idle(void);
/* The caller may wait for the GPU now. */
void idle_work_run(void);
/* NULL stands for every context. */
void idle_work_context_ended(CUcontext context);

#endif
