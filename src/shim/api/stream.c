/* Streams and their captures, and the host functions that the program queues on them. */
#include "shim/api/api.h"
#include "shim/gpu/poll.h"
#include "shim/order/host_function.h"

CUresult api_stream_destroy(struct call *call, CUstream stream)
{
    if (!stream || stream_is_default(stream))
        return call_forward(call);

    /* Its work goes on, under no name that a wait can give. */
    work_joins_streams();

    /* Then its earlier work is marked already, and a refusal must leave the capture known. */
    bool captured = stream_is_capturing(stream);
    if (!captured)
        poll_stream_ending(stream);

    CUresult result = call_forward(call);
    if (captured && !result)
        timeline_passed(stream_name(stream), 0, true);
    return result;
}

CUresult api_begin_capture(struct call *call, CUstream stream)
{
    if (!poll_capture_beginning(call_stream(call, stream)))
        return CUDA_ERROR_OUT_OF_MEMORY;

    CUresult result = call_forward(call);
    if (result)
        timeline_capture(call_stream(call, stream), false);
    return result;
}

CUresult api_end_capture(struct call *call, CUstream stream)
{
    CUresult result = call_forward(call);

    /* An invalidated capture ends with an error; a call from the wrong thread ends nothing. */
    if (!result || !stream_is_capturing(call_stream(call, stream)))
        timeline_capture(call_stream(call, stream), false);
    return result;
}

CUresult api_callback(struct call *call, CUstream stream, CUhostFn *function,
                      CUstreamCallback *callback, void **data)
{
    if (function ? !*function : !*callback)
        return call_forward(call);
    return work_queue(call_stream(call, stream), WORK_CALLBACK, host_function_queue,
                      &(struct host_call){function, callback, data, call_original(call)});
}
