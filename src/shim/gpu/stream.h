/* Names streams, and asks about them in ways that leave a capture valid. No state. */
#ifndef PINSHIM_GPU_STREAM_H
#define PINSHIM_GPU_STREAM_H

#include "shim/gpu/context.h"

/* The two default streams are one per context, and one per context and thread. */
struct stream_id {
    CUstream handle;
    CUcontext context;
    uint64_t thread; /* a number that no later thread will have; 0 for the other streams */
};

/* `handle` is never NULL here: hooks turn that into the default stream that it stands for. */
/* The stream must not be in a capture, which asking for its context would invalidate. */
struct stream_id stream_identify(CUstream handle);
/* Enough to compare by: the context is left out unless it is a default stream. */
struct stream_id stream_name(CUstream handle);

static inline bool stream_is_default(CUstream handle)
{
    return handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD;
}

static inline bool stream_same(struct stream_id a, struct stream_id b)
{
    return a.handle == b.handle &&
           (!stream_is_default(a.handle) || (a.context == b.context && a.thread == b.thread));
}

/* Whether this thread means the same stream by the handle. */
bool stream_is_reachable(struct stream_id id);
bool stream_is_capturing(CUstream handle);
/* Whether it and the legacy stream wait for each other. Asking would invalidate its capture. */
bool stream_is_blocking(CUstream handle);
/* True only if work queued now would start at once. */
bool stream_is_idle(CUstream handle);
/* Waits for a stream on the shim's own account, which leaves another stream's capture valid. */
CUresult stream_wait(CUstream handle);

#endif
