/*
 * Asks the driver which tickets have passed, or waits for them, in ways that leave a capture valid.
 * LOCK_POLLING is held while it asks about streams: none may end or begin a capture meanwhile.
 */
#ifndef PINSHIM_GPU_POLL_H
#define PINSHIM_GPU_POLL_H

#include "shim/gpu/timeline.h"

/* Never waits for the GPU. True if all the unfinished work has met a fault, and will never run. */
bool poll_finds_only_faults(void);

static inline void poll_timelines(void)
{
    poll_finds_only_faults();
}

/* Only once many are busy: a program need never wait in a way that passes their tickets. */
void poll_if_crowded(void);
/* Waits for the timelines that timeline_branch gave the owner. */
CUresult poll_await(const void *owner);

/* Waits for everything in the context, and perhaps for the tickets of every other. */
enum drained {
    ITS_CONTEXT,
    EVERY_CONTEXT
};
CUresult poll_drain(CUcontext context, enum drained drained);

/* Call before the driver's call, after which streams can no longer be asked. */
void poll_stream_ending(CUstream stream);
bool poll_capture_beginning(CUstream stream);
void poll_stop(void);

#endif
