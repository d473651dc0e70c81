/* The calls from which the host can learn that GPU work has finished. */
#include "shim/api/api.h"

/*
 * A program spends most of its time here, so this is where a signal's handler finds it, and exits.
 * The clean-up calls that follow need their hooks; a wait that is handled twice does no harm.
 */
static CUresult forward_wait(void *call)
{
    call_inside = false;

    CUresult result = call_forward(call);
    call_inside = true;
    return result;
}

static CUresult wait_for(struct call *call, struct wait wait)
{
    return work_wait(wait, (struct original){forward_wait, call});
}

CUresult api_wait(struct call *call)
{
    return wait_for(call, (struct wait){0});
}

CUresult api_wait_event(struct call *call)
{
    return wait_for(call, (struct wait){.blocks = true});
}

CUresult api_wait_stream(struct call *call, CUstream stream, bool blocks)
{
    return wait_for(call, (struct wait){.stream = call_stream(call, stream), .blocks = blocks});
}

CUresult api_wait_context(struct call *call, CUcontext context)
{
    return wait_for(call, (struct wait){.whole_context = true, .context = context, .blocks = true});
}
