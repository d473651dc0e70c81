#include "shim/gpu/stream.h"

#include "util/lock.h"

#include <sched.h>
#include <stdlib.h>

struct capture {
    struct link link;
    struct stream_id id;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct link *captures;
static int capture_count, preventers;
static THREAD_LOCAL char this_thread;

struct stream_id stream_identify(CUstream handle)
{
    return (struct stream_id){handle, context_current(),
                              handle == CU_STREAM_PER_THREAD ? &this_thread : NULL};
}

bool stream_is_reachable(struct stream_id id)
{
    return id.handle && (!id.thread || id.thread == &this_thread);
}

bool stream_is_capturing(CUstream handle)
{
    int status = CU_STREAM_CAPTURE_STATUS_NONE;

    /* The legacy stream cannot be captured, but is unusable while a blocking stream is. */
    return capture_any() &&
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
    if (!capture_prevent())
        return false;

    /* A blocking stream's next operation also waits for the legacy stream. */
    bool idle = !DRIVER(StreamQuery, handle) &&
                (handle == CU_STREAM_LEGACY || !stream_is_blocking(handle) ||
                 !DRIVER(StreamQuery, CU_STREAM_LEGACY));
    capture_allow();
    return idle;
}

CUresult stream_wait(CUstream handle)
{
    struct visit visit;

    context_enter(NULL, &visit);
    CUresult result = DRIVER(StreamSynchronize, handle);
    context_leave(&visit);
    return result;
}

bool capture_beginning(struct stream_id id)
{
    struct capture *capture = malloc(sizeof *capture);

    if (!capture)
        return false;
    capture->id = id;
    pthread_mutex_lock(&lock);
    link_insert(&captures, &capture->link);
    ADD(capture_count, 1);
    pthread_mutex_unlock(&lock);
    while (__atomic_load_n(&preventers, __ATOMIC_SEQ_CST))
        sched_yield();
    return true;
}

static void drop(struct capture *capture)
{
    link_remove(&capture->link);
    free(capture);
    ADD(capture_count, -1);
}

void capture_ended(struct stream_id id)
{
    struct capture *capture;

    pthread_mutex_lock(&lock);
    FOR_EACH (capture, captures, link) {
        if (stream_same(capture->id, id)) {
            drop(capture);
            break;
        }
    }
    pthread_mutex_unlock(&lock);
}

void capture_forget_context(CUcontext context)
{
    struct capture *capture;

    pthread_mutex_lock(&lock);
    FOR_EACH (capture, captures, link)
        if (!context || capture->id.context == context)
            drop(capture);
    pthread_mutex_unlock(&lock);
}

void capture_forked(void)
{
    lock_reset(&lock);
    ABANDON(captures);
    capture_count = preventers = 0;
}

bool capture_any(void)
{
    return __atomic_load_n(&capture_count, __ATOMIC_SEQ_CST) != 0;
}

bool capture_prevent(void)
{
    ADD(preventers, 1);
    if (!capture_any())
        return true;
    capture_allow();
    return false;
}

void capture_allow(void)
{
    ADD(preventers, -1);
}
