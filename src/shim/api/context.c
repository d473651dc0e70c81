/* The beginnings and ends of contexts, and the unloading of the driver. */
#include "shim/api/api.h"
#include "shim/gpu/context_holds.h"

CUresult api_context_create(struct call *call, const CUcontext *context, CUdevice device,
                            bool primary)
{
    CUresult result = call_forward(call);

    if (!result)
        context_held(*context, device, primary);
    return result;
}

CUresult api_context_switch(struct call *call)
{
    context_may_change();
    return call_forward(call);
}

static CUresult end_context(const struct context_ending *ending)
{
    WORK_WAITS_IF(true);

    return registry_end_context(ending);
}

static bool if_it_succeeded(CUresult result, const struct context_ending *ending)
{
    (void)ending;
    return !result;
}

static bool if_now_inactive(CUresult result, const struct context_ending *ending)
{
    return !result && !context_primary_is_active(ending->device);
}

CUresult api_context_destroy(struct call *call, CUcontext context)
{
    context_may_change();
    return end_context(
        &(struct context_ending){call_original(call), if_it_succeeded, context, 0, false});
}

CUresult api_context_detach(struct call *call, CUcontext context)
{
    if (!context_released(context))
        return api_context_destroy(call, context);

    CUresult result = call_forward(call);
    if (result)
        context_held(context, 0, false);
    return result;
}

CUresult api_green_context_destroy(struct call *call, CUgreenCtx green)
{
    CUcontext context = NULL;

    DRIVER(CtxFromGreenCtx, &context, green);
    return api_context_destroy(call, context);
}

CUresult api_primary_reset(struct call *call, CUdevice device)
{
    return end_context(&(struct context_ending){call_original(call), if_it_succeeded,
                                                context_primary(device), device, false});
}

CUresult api_primary_release(struct call *call, CUdevice device)
{
    CUcontext context = context_primary(device);

    if (context_released(context))
        return call_forward(call);
    return end_context(
        &(struct context_ending){call_original(call), if_now_inactive, context, device, true});
}

void api_library_closed(void)
{
    if (driver_check_unloaded())
        registry_forget_driver();
}
