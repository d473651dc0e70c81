#include "board/sim/event.h"

#include "board/sim/capture.h"
#include "board/sim/context.h"
#include "board/sim/lacks.h"
#include "board/sim/peer.h"
#include "board/sim/queue.h"
#include "board/sim/shared_count.h"

enum {
    ALL_EVENT_FLAGS = 7,
    EVENT_EXTERNAL = 1
};

struct CUevent_st {
    struct object object;
    unsigned flags;
    struct task *task;             /* the last record, if it was queued */
    unsigned long long capture_id; /* or its capture, and the nodes that it stands for */
    struct node_list frontier;
    struct shared_count *shared; /* of an interprocess event */
};

static void event_clear(void *self)
{
    CUevent event = self;
    task_release(event->task);
    event->task = NULL;
    event->capture_id = 0;
    node_list_clear(&event->frontier);
}

static void event_finish(void *self)
{
    event_clear(self);
    shared_count_close(((CUevent)self)->shared);
}

/* `handle` is that of another process's event, or NULL. */
static CUresult event_new(CUevent *result, unsigned flags, const CUipcEventHandle *handle)
{
    CUevent event = object_new(OBJECT_EVENT, sizeof *event, context_current(), event_finish);
    CUresult error = CUDA_SUCCESS;
    if (!event)
        return CUDA_ERROR_OUT_OF_MEMORY;
    event->flags = flags;
    if (flags & CU_EVENT_INTERPROCESS)
        error = handle ? shared_count_open(&event->shared, handle)
                       : shared_count_create(&event->shared);
    if (error)
        object_destroy(event);
    return error ? error : GIVE(result, event);
}

CUresult event_create(CUevent *result, unsigned flags)
{
    if (!result || flags > ALL_EVENT_FLAGS ||
        ((flags & CU_EVENT_INTERPROCESS) && !(flags & CU_EVENT_DISABLE_TIMING)))
        return CUDA_ERROR_INVALID_VALUE;
    return event_new(result, flags, NULL);
}

CUresult event_export(CUipcEventHandle *handle, CUevent event)
{
    if (!object_find(event, OBJECT_EVENT) || !event->shared)
        return CUDA_ERROR_INVALID_HANDLE;
    return GIVE(handle, event->shared->handle);
}

CUresult event_import(CUevent *result, const CUipcEventHandle *handle)
{
    return result ? event_new(result, CU_EVENT_INTERPROCESS | CU_EVENT_DISABLE_TIMING, handle)
                  : CUDA_ERROR_INVALID_VALUE;
}

CUresult event_from_egl(CUevent *result)
{
    return played_peer.is_awaited ? event_import(result, NULL) : lacks_call(NULL);
}

bool event_is_shared(CUevent event)
{
    return object_find(event, OBJECT_EVENT) && event->shared;
}

static CUresult queue_peer(CUstream stream, bool wait)
{
    struct step step;
    TRY(peer_step(&step, wait ? CU_GRAPH_NODE_TYPE_WAIT_EVENT : CU_GRAPH_NODE_TYPE_EVENT_RECORD,
                  NULL));
    return step_queue(&step, stream);
}

/* Queues a new record, or a wait for the last that any process has made. */
static CUresult queue_shared(CUevent event, CUstream stream, bool wait)
{
    struct shared_count *count = event->shared;
    if (stream->capture)
        return capture_spoil(stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    struct work work = {WORK_SHARED_COUNT,
                        .shared = {count, wait ? count->recorded : ++count->recorded, wait}};
    TRY(queue_add(stream, &work));
    object_retain(event);
    stream->last->retained = event;
    return played_peer.is_awaited ? queue_peer(stream, wait) : CUDA_SUCCESS;
}

static CUresult await_shared(CUevent event)
{
    CUcontext context = event->object.context;
    uint64_t record = event->shared->recorded;
    object_retain(event);
    pthread_mutex_unlock(&sim_lock);
    shared_count_await(event->shared, record, context);
    pthread_mutex_lock(&sim_lock);
    object_release(event);
    return context->fault;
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
    if (event->shared)
        return queue_shared(event, stream, false);
    event_clear(event);
    if (stream->capture) {
        event->capture_id = stream->capture->id;
        return node_list_merge(&event->frontier, &stream->frontier);
    }
    TRY(queue_add(stream, &(struct work){.kind = WORK_NOTHING}));
    event->task = task_retain(stream->last);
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
    if (event->shared && event->shared->reached < event->shared->recorded)
        return CUDA_ERROR_NOT_READY;
    return !event->task || event->task->done ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult event_synchronize(CUevent event)
{
    TRY(check_observable(event));
    CUcontext context = event->object.context;
    if (event->shared)
        return await_shared(event);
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
    if (event->shared)
        return queue_shared(event, stream, true);
    if (event->capture_id)
        return capture_join(stream, capture_with_id(event->capture_id), &event->frontier);
    if (stream->capture && event->task)
        return capture_spoil(stream->capture, ERROR_CAPTURE_ISOLATION);
    return event->task && !event->task->done ? queue_add_wait(stream, event->task) : CUDA_SUCCESS;
}

CUresult event_in_context(CUcontext context, CUevent event, bool wait)
{
    CUstream stream;
    TRY(context_resolve(&context));
    if (context != context_current())
        return lacks_call("another context than the current one");
    TRY(stream_create(&stream, CU_STREAM_NON_BLOCKING, 0));
    CUresult result = wait ? event_await(stream, event, 0) : queue_follow_context(stream);
    if (!result && !wait)
        result = event_record(event, stream, 0);
    stream->leads = wait;
    stream_destroy(stream);
    return result;
}
