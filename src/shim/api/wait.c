/* The calls from which the host can learn that GPU work has finished. */
#include "shim/api/api.h"

CUresult api_wait(struct call *call)
{
    return work_wait((struct wait){0}, call_original(call));
}

CUresult api_wait_event(struct call *call)
{
    return work_wait((struct wait){.blocks = true}, call_original(call));
}

CUresult api_wait_stream(struct call *call, CUstream stream, bool blocks)
{
    return work_wait((struct wait){.stream = call_stream(call, stream), .blocks = blocks},
                     call_original(call));
}

CUresult api_wait_context(struct call *call, CUcontext context)
{
    return work_wait((struct wait){.whole_context = true, .context = context, .blocks = true},
                     call_original(call));
}
