/*
 * Events, by which one stream waits for another. Where the other side is another process or EGL,
 * no wait of the host's comes between the two. LOCK_IPC_EVENTS guards the set of such events.
 */
#include "os/lifecycle.h"
#include "os/lock.h"
#include "shim/api/api.h"
#include "shim/gpu/context.h"
#include "shim/gpu/poll.h"
#include "util/spanmap.h"

NOT_INHERITED static struct spanmap shared_events;

bool api_event_is_shared(CUevent event)
{
    struct span span;

    return spanmap_find(&shared_events, (uintptr_t)event, &span);
}

static bool note(CUevent event, bool shared)
{
    HOLD(LOCK_IPC_EVENTS);

    spanmap_remove(&shared_events, (uintptr_t)event);
    return !shared || spanmap_insert(&shared_events, (struct span){(uintptr_t)event,
                                                                   (uintptr_t)event + 1, 0, NULL});
}

CUresult api_event_create(struct call *call, const CUevent *event, bool shared)
{
    CUresult result = call_forward(call);

    /* An event that ended with its context may have had the same handle. */
    if (result || shared == api_event_is_shared(*event) || note(*event, shared))
        return result;
    DRIVER_UNDO(EventDestroy, *event);
    return CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult api_event_destroy(struct call *call, CUevent event)
{
    if (api_event_is_shared(event))
        note(event, false);
    return call_forward(call);
}

CUresult api_event_record(struct call *call, CUevent event, CUstream stream)
{
    if (call_stream(call, stream) == CU_STREAM_LEGACY)
        work_joins_streams();
    if (spanmap_is_empty(&shared_events))
        return call_forward(call);
    /* An ordinary event may relay another process's signal, and must follow the push for that. */
    return call_queue(call, stream, api_event_is_shared(event) ? WORK_SIGNAL : WORK_PLAIN);
}

/* Any wait counts as work: when its stream has finished, so has some of another's. */
CUresult api_event_await(struct call *call, CUstream stream, CUevent event)
{
    return call_queue(call, stream, api_event_is_shared(event) ? WORK_AWAIT : WORK_JOIN);
}

/*
 * The mirrors' changes are carried on `stream`. The program's call is made a second time, with the
 * event `link`, to put that stream behind all earlier work, or before all later work.
 */
static CUresult order_in_context(struct call *call, CUevent *event, enum work_kind kind,
                                 CUstream stream, CUevent link)
{
    CUevent given = *event;
    CUresult result = kind == WORK_AWAIT ? call_queue(call, stream, kind) : CUDA_SUCCESS;

    if (!result && kind == WORK_AWAIT)
        result = DRIVER(EventRecord, link, stream);
    *event = link;
    if (result || (result = call_forward(call)) || kind == WORK_AWAIT)
        return result;
    *event = given;
    result = DRIVER(StreamWaitEvent, stream, link, 0);
    return result ? result : call_queue(call, stream, kind);
}

CUresult api_event_in_context(struct call *call, CUcontext context, CUevent *event,
                              enum work_kind kind)
{
    CUstream stream = NULL;
    CUevent link = NULL;

    if (kind == WORK_AWAIT)
        work_joins_streams();
    if (!api_event_is_shared(*event) || !work_has_mirrors())
        return call_forward(call);

    ENTER(scope, context);
    if (scope.failure)
        return call_forward(call);

    CUresult result = DRIVER(StreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    if (result)
        return result;
    if (!(result = DRIVER(EventCreate, &link, CU_EVENT_DISABLE_TIMING))) {
        result = order_in_context(call, event, kind, stream, link);
        DRIVER_UNDO(EventDestroy, link);
    }
    poll_stream_ending(stream);
    DRIVER_UNDO(StreamDestroy, stream);
    return result;
}

CUresult api_event_in_green_context(struct call *call, CUgreenCtx green, CUevent *event,
                                    enum work_kind kind)
{
    CUcontext context = NULL;

    return DRIVER(CtxFromGreenCtx, &context, green)
               ? call_forward(call)
               : api_event_in_context(call, context, event, kind);
}
