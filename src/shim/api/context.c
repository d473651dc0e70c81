/* The beginnings and ends of contexts, and the unloading of the driver. */
#include "shim/api/api.h"
#include "shim/gpu/context_loan.h"
#include "shim/gpu/context_refs.h"

/* The new context may have the handle of one whose end another thread is still dealing with. */
CUresult api_context_create(struct call *call, const CUcontext *context, CUdevice device,
                            bool primary)
{
    LOAN(loan);

    /* First, or that thread would find it active, and take it to have survived. */
    if (primary)
        context_await_loan(&loan, context_known_primary(device));

    CUresult result = call_forward(call);
    if (result)
        return result;
    if (!loan.context)
        context_await_loan(&loan, *context);
    context_ref_taken(*context, device, primary);
    return CUDA_SUCCESS;
}

CUresult api_context_switch(struct call *call)
{
    context_may_change();
    return call_forward(call);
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
    return registry_end_context(
        &(struct context_ending){call_original(call), if_it_succeeded, context, 0, false});
}

/* Under a loan, or the release that was counted as the last could reach the driver first. */
static bool release_unless_last(struct call *call, CUcontext context, CUresult *result)
{
    LOAN(loan);

    context_await_loan(&loan, context);
    if (!context_ref_dropped(context))
        return false;
    if ((*result = call_forward(call)))
        context_ref_taken(context, 0, false);
    return true;
}

CUresult api_context_detach(struct call *call, CUcontext context)
{
    CUresult result;

    return release_unless_last(call, context, &result) ? result
                                                       : api_context_destroy(call, context);
}

CUresult api_green_context_destroy(struct call *call, CUgreenCtx green)
{
    CUcontext context = NULL;

    DRIVER(CtxFromGreenCtx, &context, green);
    return api_context_destroy(call, context);
}

CUresult api_primary_reset(struct call *call, CUdevice device)
{
    return registry_end_context(&(struct context_ending){call_original(call), if_it_succeeded,
                                                         context_primary(device), device, false});
}

CUresult api_primary_release(struct call *call, CUdevice device)
{
    CUcontext context = context_primary(device);
    CUresult result;

    if (release_unless_last(call, context, &result))
        return result;
    return registry_end_context(
        &(struct context_ending){call_original(call), if_now_inactive, context, device, true});
}

void api_library_closed(void)
{
    if (driver_check_unloaded())
        registry_forget_driver();
}
