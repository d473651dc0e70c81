#include "shim/gpu/context.h"

THREAD_LOCAL bool context_was_present;

CUcontext context_current(void)
{
    CUcontext context = NULL;

    return DRIVER(CtxGetCurrent, &context) ? NULL : context;
}

CUresult context_in_use(CUcontext *context, CUdevice *device)
{
    CUresult result = DRIVER(CtxGetCurrent, context);

    if (result)
        return result;
    return *context ? DRIVER(CtxGetDevice, device) : CUDA_ERROR_INVALID_CONTEXT;
}

struct context_scope context_enter(CUcontext context)
{
    struct context_scope scope = {.mode = CU_STREAM_CAPTURE_MODE_RELAXED};

    if (context && context != context_current()) {
        scope.failure = DRIVER(CtxPushCurrent, context);
        scope.pushed = !scope.failure;
    }
    scope.relaxed = !DRIVER(ThreadExchangeStreamCaptureMode, &scope.mode);
    return scope;
}

void context_leave(const struct context_scope *scope)
{
    CUcontext popped;
    int mode = scope->mode;

    if (scope->relaxed)
        DRIVER_UNDO(ThreadExchangeStreamCaptureMode, &mode);
    if (scope->pushed)
        DRIVER_UNDO(CtxPopCurrent, &popped);
}
