#include "shim/gpu/context.h"

#include "util/lock.h"

#include <stdlib.h>

struct known {
    struct link link;
    CUcontext context;
    CUdevice device;
    bool primary;
    unsigned holds;
};

struct spare_event {
    struct link link;
    CUcontext context;
    CUevent event;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct link *contexts, *spare_events;
THREAD_LOCAL bool context_was_present;

static struct known *find(CUcontext context)
{
    struct known *known;

    FOR_EACH (known, contexts, link)
        if (known->context == context)
            break;
    return known;
}

void context_held(CUcontext context, CUdevice device, bool primary)
{
    pthread_mutex_lock(&lock);
    struct known *known = find(context);
    if (!known && (known = malloc(sizeof *known))) {
        *known = (struct known){.context = context, .device = device, .primary = primary};
        link_insert(&contexts, &known->link);
    }
    if (known)
        known->holds++;
    pthread_mutex_unlock(&lock);
}

bool context_released(CUcontext context)
{
    pthread_mutex_lock(&lock);
    struct known *known = find(context);
    bool others = known && known->holds && --known->holds;
    pthread_mutex_unlock(&lock);
    return others;
}

/* NULL stands for every context. */
static void forget(CUcontext context)
{
    struct known *known;
    struct spare_event *spare;

    pthread_mutex_lock(&lock);
    FOR_EACH (known, contexts, link) {
        /* A primary context that was reset keeps its handle and its holds. */
        if (!context || (known->context == context && !(known->primary && known->holds))) {
            link_remove(&known->link);
            free(known);
        }
    }
    FOR_EACH (spare, spare_events, link) {
        if (!context || spare->context == context) {
            link_remove(&spare->link);
            free(spare);
        }
    }
    pthread_mutex_unlock(&lock);
}

void context_forget(CUcontext context)
{
    if (context)
        forget(context);
}

void context_forget_all(void)
{
    forget(NULL);
}

void context_forked(void)
{
    lock_reset(&lock);
    ABANDON(contexts);
    ABANDON(spare_events);
}

CUcontext context_current(void)
{
    CUcontext context = NULL;

    return DRIVER(CtxGetCurrent, &context) ? NULL : context;
}

bool context_primary_is_active(CUdevice device)
{
    unsigned flags;
    int active = 0;

    return !DRIVER(DevicePrimaryCtxGetState, device, &flags, &active) && active;
}

CUcontext context_primary(CUdevice device)
{
    struct known *known;
    CUcontext context = NULL;

    if (!context_primary_is_active(device))
        return NULL;
    pthread_mutex_lock(&lock);
    FOR_EACH (known, contexts, link)
        if (known->primary && known->device == device)
            context = known->context;
    pthread_mutex_unlock(&lock);
    if (!context && !DRIVER(DevicePrimaryCtxRetain, &context, device))
        DRIVER(DevicePrimaryCtxRelease, device);
    return context;
}

CUresult context_in_use(CUcontext *context, CUdevice *device)
{
    CUresult result = DRIVER(CtxGetCurrent, context);

    if (result)
        return result;
    return *context ? DRIVER(CtxGetDevice, device) : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult context_enter(CUcontext context, struct visit *visit)
{
    CUresult result = CUDA_SUCCESS;

    *visit = (struct visit){.mode = CU_STREAM_CAPTURE_MODE_RELAXED};
    if (context && context != context_current()) {
        result = DRIVER(CtxPushCurrent, context);
        visit->pushed = !result;
    }
    visit->relaxed = !DRIVER(ThreadExchangeStreamCaptureMode, &visit->mode);
    return result;
}

/* Each is tried twice: a thread left in our context or mode would go wrong far from here. */
void context_leave(const struct visit *visit)
{
    CUcontext popped;
    int mode = visit->mode;

    if (visit->relaxed && DRIVER(ThreadExchangeStreamCaptureMode, &mode))
        DRIVER(ThreadExchangeStreamCaptureMode, &mode);
    if (visit->pushed && DRIVER(CtxPopCurrent, &popped))
        DRIVER(CtxPopCurrent, &popped);
}

CUevent context_take_event(CUcontext context)
{
    struct spare_event *spare;
    CUevent event = NULL;

    pthread_mutex_lock(&lock);
    FOR_EACH (spare, spare_events, link) {
        if (spare->context == context) {
            event = spare->event;
            link_remove(&spare->link);
            free(spare);
            break;
        }
    }
    pthread_mutex_unlock(&lock);
    return event || !DRIVER(EventCreate, &event, CU_EVENT_DISABLE_TIMING) ? event : NULL;
}

/* Without memory to note it in, the event is left to die with its context. */
void context_give_event(CUcontext context, CUevent event)
{
    struct spare_event *spare = event ? malloc(sizeof *spare) : NULL;

    if (!spare)
        return;
    *spare = (struct spare_event){.context = context, .event = event};
    pthread_mutex_lock(&lock);
    link_insert(&spare_events, &spare->link);
    pthread_mutex_unlock(&lock);
}
