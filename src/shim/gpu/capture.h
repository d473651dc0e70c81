/*
 * Knows whether any stream is being captured: many calls that look harmless, a query among them,
 * would invalidate a capture. LOCK_CAPTURES guards the list. None begins under LOCK_POLLING.
 */
#ifndef PINSHIM_GPU_CAPTURE_H
#define PINSHIM_GPU_CAPTURE_H

#include "shim/gpu/stream.h"

/* Call before the driver begins the capture. False if memory ran out. */
bool capture_beginning(struct stream_id id);
void capture_ended(struct stream_id id);
/* NULL stands for every context. */
void capture_context_ended(CUcontext context);
bool capture_any(void);

#endif
