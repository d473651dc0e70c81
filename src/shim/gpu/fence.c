#include "shim/gpu/fence.h"

#include "util/lock.h"

#include <stdlib.h>

struct fence {
    struct link link;
    const void *owner;
    CUcontext context;
    CUevent event;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct link *fences; /* the newest first */

/* Takes out the owner's oldest fence, the likeliest to have passed. */
static struct fence *take(const void *owner)
{
    struct fence *fence;
    struct fence *oldest = NULL;

    pthread_mutex_lock(&lock);
    FOR_EACH (fence, fences, link)
        if (fence->owner == owner)
            oldest = fence;
    if (oldest)
        link_remove(&oldest->link);
    pthread_mutex_unlock(&lock);
    return oldest;
}

static void put(struct fence *fence)
{
    pthread_mutex_lock(&lock);
    link_insert(&fences, &fence->link);
    pthread_mutex_unlock(&lock);
}

static void discard(struct fence *fence)
{
    context_give_event(fence->context, fence->event);
    free(fence);
}

/* Discards the owner's fences as they pass, and stops at the first that has not. */
static CUresult retire(const void *owner, bool wait)
{
    CUresult result = CUDA_SUCCESS;

    for (struct fence *fence; !result && (fence = take(owner));) {
        result = wait ? DRIVER(EventSynchronize, fence->event) : DRIVER(EventQuery, fence->event);
        (result ? put : discard)(fence);
    }
    return result;
}

CUresult fence_record(const void *owner, CUstream stream)
{
    struct fence *fence = malloc(sizeof *fence);
    CUcontext context = NULL;
    struct visit visit;

    if (DRIVER(StreamGetCtx, stream, &context))
        context = context_current();
    CUresult result = context_enter(context, &visit);
    retire(owner, false);
    if (fence)
        *fence = (struct fence){.owner = owner, .context = context};
    if (!result && fence && (fence->event = context_take_event(context)) &&
        !DRIVER(EventRecord, fence->event, stream)) {
        put(fence);
    } else {
        if (fence)
            discard(fence);
        result = DRIVER(StreamSynchronize, stream);
    }
    context_leave(&visit);
    return result;
}

CUresult fence_wait(const void *owner)
{
    return retire(owner, true);
}

void fence_forget_owner(const void *owner)
{
    for (struct fence *fence; (fence = take(owner));)
        discard(fence);
}

void fence_forget_context(CUcontext context)
{
    struct fence *fence;

    pthread_mutex_lock(&lock);
    FOR_EACH (fence, fences, link) {
        if (!context || fence->context == context) {
            link_remove(&fence->link);
            free(fence);
        }
    }
    pthread_mutex_unlock(&lock);
}

void fence_forked(void)
{
    lock_reset(&lock);
    ABANDON(fences);
}
