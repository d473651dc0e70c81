#include "shim/api/call.h"

THREAD_LOCAL bool call_inside;

CUresult call_forward_as_work(struct work *work, void *call)
{
    (void)work;
    return call_forward(call);
}

CUresult call_queue(struct call *call, CUstream stream, enum work_kind kind)
{
    return work_queue(call_stream(call, stream), kind, call_forward_as_work, call);
}
