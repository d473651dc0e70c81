/* The points at which GPU work starts, and those at which the host learns that it has ended. */
#include "os/fault.h"
#include "shim/api/api.h"
#include "shim/gpu/staging.h"
#include "shim/gpu/work.h"
#include "shim/mirror/coherence.h"
#include "shim/mirror/sweep.h"

CUresult queue_submitted(struct lane *lane, CUresult result)
{
    /* A call that ran out of memory half-way may still have queued some of its parts. */
    work_end(lane, !result || result == CUDA_ERROR_OUT_OF_MEMORY, coherence_has_mirrors());
    sweep_wake();
    return result;
}

void queue_awaited(void)
{
    if (!coherence_is_exposed())
        return;
    /* If everything has finished, this pull is the last until more work is queued. */
    work_poll();
    coherence_pull();
}

bool api_follows_work(void)
{
    return work_is_followed();
}

static CUresult launch(struct call *call, CUstream stream)
{
    struct lane *lane = work_begin(call_stream(call, stream));

    if (!lane)
        return CUDA_ERROR_OUT_OF_MEMORY;
    coherence_before_kernel();
    /* Before the call too: it may block until this very kernel, which polls, has finished. */
    sweep_wake();
    return queue_submitted(lane, call_forward(call));
}

CUresult api_launch(struct call *call, CUstream stream)
{
    work_launching();
    CUresult result = launch(call, stream);
    work_leave_gate();
    return result;
}

CUresult api_launch_many(struct call *call, const CUDA_LAUNCH_PARAMS *launches, unsigned count)
{
    if (!launches || count <= 1)
        return api_launch(call, launches && count ? launches->hStream : NULL);

    struct lane *lane = work_begin(call_stream(call, launches->hStream));
    return lane ? queue_submitted(lane, api_launch_many(call, launches + 1, count - 1))
                : CUDA_ERROR_OUT_OF_MEMORY;
}

/* The pull after a wait delays the program, so part of it is done while the GPU still works. */
static CUresult forward_wait(struct call *call, bool blocks)
{
    if (blocks && coherence_is_exposed())
        fault_scope_anticipate();
    return call_forward(call);
}

static CUresult end_wait(CUresult result)
{
    if (!result)
        queue_awaited();
    fault_scope_unanticipate();
    return result;
}

CUresult api_wait(struct call *call)
{
    return end_wait(call_forward(call));
}

CUresult api_wait_event(struct call *call)
{
    return end_wait(forward_wait(call, true));
}

CUresult api_wait_stream(struct call *call, CUstream stream, bool blocks)
{
    uint64_t clock = work_clock();
    CUresult result = forward_wait(call, blocks);

    if (!result && work_is_pending())
        work_stream_finished(call_stream(call, stream), clock);
    return end_wait(result);
}

CUresult api_wait_context(struct call *call, CUcontext context)
{
    uint64_t clock = work_clock();
    CUresult result = forward_wait(call, true);

    if (!result && work_is_pending())
        work_context_finished(context ? context : context_current(), clock);
    return end_wait(result);
}

CUresult api_stream_destroy(struct call *call, CUstream stream)
{
    if (!stream || stream_is_default(stream))
        return call_forward(call);
    work_stream_destroying(stream);
    staging_stream_destroying(stream);

    CUresult result = call_forward(call);
    if (!result && capture_any())
        capture_ended((struct stream_id){.handle = stream});
    return result;
}

CUresult api_begin_capture(struct call *call, CUstream stream)
{
    struct stream_id id = stream_identify(call_stream(call, stream));

    if (!capture_beginning(id))
        return CUDA_ERROR_OUT_OF_MEMORY;

    CUresult result = call_forward(call);
    if (result)
        capture_ended(id);
    return result;
}

CUresult api_end_capture(struct call *call, CUstream stream)
{
    struct stream_id id = stream_identify(call_stream(call, stream));
    CUresult result = call_forward(call);

    /* An invalidated capture ends with an error; a call from the wrong thread ends nothing. */
    if (!result || !stream_is_capturing(id.handle))
        capture_ended(id);
    return result;
}
