/*
 * Events and semaphores, by which one stream waits for another. Where that is another process's,
 * no wait of the host's comes between the two. LOCK_IPC_EVENTS guards the set of such events.
 */
#include "os/lifecycle.h"
#include "os/lock.h"
#include "shim/api/api.h"
#include "util/spanmap.h"

NOT_INHERITED static struct spanmap interprocess;

static bool is_interprocess(CUevent event)
{
    struct span span;

    return spanmap_find(&interprocess, (uintptr_t)event, &span);
}

static bool note(CUevent event, bool shared)
{
    HOLD(LOCK_IPC_EVENTS);

    spanmap_remove(&interprocess, (uintptr_t)event);
    return !shared || spanmap_insert(&interprocess, (struct span){(uintptr_t)event,
                                                                  (uintptr_t)event + 1, 0, NULL});
}

CUresult api_event_create(struct call *call, const CUevent *event, bool shared)
{
    CUresult result = call_forward(call);

    /* An event that ended with its context may have had the same handle. */
    if (result || shared == is_interprocess(*event) || note(*event, shared))
        return result;
    DRIVER_UNDO(EventDestroy, *event);
    return CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult api_event_destroy(struct call *call, CUevent event)
{
    if (is_interprocess(event))
        note(event, false);
    return call_forward(call);
}

CUresult api_event_record(struct call *call, CUevent event, CUstream stream)
{
    if (spanmap_is_empty(&interprocess))
        return call_forward(call);
    /* An ordinary event may relay another process's signal, and must follow the push for that. */
    return call_queue(call, stream, is_interprocess(event) ? WORK_SIGNAL : WORK_PLAIN);
}

/* Any wait counts as work: when its stream has finished, so has some of another's. */
CUresult api_event_await(struct call *call, CUstream stream, CUevent event)
{
    return call_queue(call, stream, is_interprocess(event) ? WORK_AWAIT : WORK_JOIN);
}
