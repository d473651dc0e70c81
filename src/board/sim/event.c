#include "board/sim/event.h"

#include "board/sim/capture.h"
#include "board/sim/context.h"
#include "board/sim/queue.h"

enum {
    EVENT_INTERPROCESS = 4,
    ALL_EVENT_FLAGS = 7,
    EVENT_EXTERNAL = 1
};

struct CUevent_st {
    struct object object;
    unsigned flags;
    struct task *task;             /* the last record, if it was queued */
    unsigned long long capture_id; /* or its capture, and the nodes that it stands for */
    struct node_list frontier;
};

static void event_clear(void *self)
{
    CUevent event = self;
    task_release(event->task);
    event->task = NULL;
    event->capture_id = 0;
    node_list_clear(&event->frontier);
}

CUresult event_create(CUevent *result, unsigned flags)
{
    if (!result || flags > ALL_EVENT_FLAGS ||
        ((flags & EVENT_INTERPROCESS) && !(flags & CU_EVENT_DISABLE_TIMING)))
        return CUDA_ERROR_INVALID_VALUE;
    CUevent event = object_new(OBJECT_EVENT, sizeof *event, context_current(), event_clear);
    if (!event)
        return CUDA_ERROR_OUT_OF_MEMORY;
    event->flags = flags;
    return GIVE(result, event);
}

static CUresult open_both(CUevent event, CUstream *stream, unsigned flags)
{
    if (!object_find(event, OBJECT_EVENT))
        return CUDA_ERROR_INVALID_HANDLE;
    TRY(stream_open(stream));
    if (flags == EVENT_EXTERNAL)
        return (*stream)->capture ? CUDA_ERROR_NOT_SUPPORTED : CUDA_ERROR_ILLEGAL_STATE;
    return flags ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult event_record(CUevent event, CUstream stream, unsigned flags)
{
    TRY(open_both(event, &stream, flags));
    if (event->object.context != stream->object.context)
        return CUDA_ERROR_INVALID_HANDLE;
    event_clear(event);
    if (stream->capture) {
        event->capture_id = stream->capture->id;
        return node_list_merge(&event->frontier, &stream->frontier);
    }
    TRY(queue_add(stream, &(struct work){.kind = WORK_NOTHING}));
    event->task = task_hold(stream->last);
    return CUDA_SUCCESS;
}

static CUresult check_observable(CUevent event)
{
    if (!object_find(event, OBJECT_EVENT))
        return CUDA_ERROR_INVALID_HANDLE;
    if (event->capture_id) {
        struct capture *capture = capture_with_id(event->capture_id);
        return capture ? capture_spoil(capture, ERROR_CAPTURED_EVENT) : CUDA_ERROR_INVALID_VALUE;
    }
    TRY(capture_check_unsafe_call());
    return event->object.context->fault;
}

CUresult event_query(CUevent event)
{
    TRY(check_observable(event));
    return !event->task || event->task->done ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult event_synchronize(CUevent event)
{
    TRY(check_observable(event));
    CUcontext context = event->object.context;
    if (event->task)
        task_wait(event->task);
    return context->fault;
}

static CUresult check_timed(CUevent event)
{
    TRY(event_query(event));
    return event->task && !(event->flags & CU_EVENT_DISABLE_TIMING) ? CUDA_SUCCESS
                                                                    : CUDA_ERROR_INVALID_HANDLE;
}

CUresult event_elapsed(float *milliseconds, CUevent start, CUevent end)
{
    TRY(check_timed(start));
    TRY(check_timed(end));
    return GIVE(milliseconds, (float)(int64_t)(end->task->done_ns - start->task->done_ns) / 1e6F);
}

CUresult event_await(CUstream stream, CUevent event, unsigned flags)
{
    TRY(open_both(event, &stream, flags));
    if (event->capture_id)
        return capture_join(stream, capture_with_id(event->capture_id), &event->frontier);
    if (stream->capture && event->task)
        return capture_spoil(stream->capture, ERROR_CAPTURE_ISOLATION);
    return event->task && !event->task->done ? queue_add_wait(stream, event->task) : CUDA_SUCCESS;
}
