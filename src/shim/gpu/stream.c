#include "shim/gpu/stream.h"

#include "os/lock.h"
#include "shim/gpu/timeline.h"

enum {
    POLLING_PATIENCE_NS = 200000
};

static uint64_t thread_number(void)
{
    static _Atomic uint64_t last;
    static THREAD_LOCAL uint64_t number;

    if (!number)
        number = ++last;
    return number;
}

struct stream_id stream_name(CUstream handle)
{
    return (struct stream_id){handle, stream_is_default(handle) ? context_current() : NULL,
                              handle == CU_STREAM_PER_THREAD ? thread_number() : 0};
}

struct stream_id stream_identify(CUstream handle)
{
    struct stream_id id = stream_name(handle);

    /* Work can be queued on a stream of a context that is not current. */
    if (!id.context && DRIVER(StreamGetCtx, handle, &id.context))
        id.context = context_current();
    return id;
}

bool stream_is_reachable(struct stream_id id)
{
    return !id.thread || id.thread == thread_number();
}

bool stream_is_capturing(CUstream handle)
{
    int status = CU_STREAM_CAPTURE_STATUS_NONE;

    /* The legacy stream cannot be captured, but is unusable while a blocking stream is. */
    return timelines.captures &&
           (DRIVER(StreamIsCapturing, handle, &status) == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT ||
            status != CU_STREAM_CAPTURE_STATUS_NONE);
}

bool stream_is_blocking(CUstream handle)
{
    unsigned flags = 0;

    return stream_is_default(handle) || DRIVER(StreamGetFlags, handle, &flags) ||
           !(flags & CU_STREAM_NON_BLOCKING);
}

bool stream_is_idle(CUstream handle)
{
    /* Its holder may be waiting for another context's work. */
    if (!lock_take_within(LOCK_POLLING, POLLING_PATIENCE_NS))
        return false;

    /* A blocking stream's next operation also waits for the legacy stream. */
    bool idle = !timelines.captures && !DRIVER(StreamQuery, handle) &&
                (handle == CU_STREAM_LEGACY || !stream_is_blocking(handle) ||
                 !DRIVER(StreamQuery, CU_STREAM_LEGACY));
    lock_drop(LOCK_POLLING);
    return idle;
}

CUresult stream_wait(CUstream handle)
{
    ENTER(scope, NULL);

    return DRIVER(StreamSynchronize, handle);
}
