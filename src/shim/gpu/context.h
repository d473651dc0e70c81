/* The thread's current context, and a way to act in another unnoticed. No shared state. */
#ifndef PINSHIM_GPU_CONTEXT_H
#define PINSHIM_GPU_CONTEXT_H

#include "os/basics.h"
#include "shim/gpu/driver.h"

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

/* The current context and its device, or the code that a call which needs one would give. */
CUresult context_in_use(CUcontext *context, CUdevice *device);

/* Makes a context current and the thread's capture mode relaxed, so no capture is invalidated. */
struct context_scope {
    CUresult failure;
    bool pushed, relaxed;
    int mode;
};
struct context_scope context_enter(CUcontext context);
void context_leave(const struct context_scope *scope);

/* For the rest of the block. NULL stays in the current context. */
#define ENTER(scope, context)                                                          \
    const struct context_scope scope __attribute__((cleanup(context_leave), unused)) = \
        context_enter(context)

#endif
