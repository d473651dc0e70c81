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

CUresult api_wait(struct call *call, struct wait wait)
{
    return work_wait(wait, (struct original){forward_wait, call});
}
