/*
 * The contexts that the program has made, and a way to act in one of them unnoticed.
 * A leaf lock guards the list.
 */
#ifndef PINSHIM_GPU_CONTEXT_H
#define PINSHIM_GPU_CONTEXT_H

#include "shim/gpu/driver.h"
#include "util/basics.h"

/*
 * Holds are the references that we saw taken. A runtime can take more through the driver's
 * private tables, so a count of one means that the next release may be the last, no more.
 */
void context_held(CUcontext context, CUdevice device, bool primary);
/* Drops one hold, and says whether others are known to remain. */
bool context_released(CUcontext context);
void context_forget(CUcontext context);
void context_forget_all(void);
void context_forked(void);

CUcontext context_current(void);

/* Whether the thread has a current context. A yes is kept until context_may_change. */
extern THREAD_LOCAL bool context_was_present;
static inline bool context_is_present(void)
{
    return context_was_present || (context_was_present = context_current() != NULL);
}
static inline void context_may_change(void)
{
    context_was_present = false;
}

/* The device's primary context if it is active, without keeping it alive. */
CUcontext context_primary(CUdevice device);
bool context_primary_is_active(CUdevice device);
/* The current context and its device, or the code that a call which needs one would give. */
CUresult context_in_use(CUcontext *context, CUdevice *device);

/* Makes a context current and the thread's capture mode relaxed, so no capture is invalidated. */
struct visit {
    bool pushed, relaxed;
    int mode;
};
CUresult context_enter(CUcontext context, struct visit *visit);
void context_leave(const struct visit *visit);

/* Events without timing, recycled within their context, which must be current to take one. */
CUevent context_take_event(CUcontext context);
void context_give_event(CUcontext context, CUevent event);

#endif
