/* Streams and their captures, and the host functions that the program queues on them. */
#include "shim/api/api.h"
#include "shim/gpu/capture.h"
#include "shim/gpu/timeline.h"
#include "shim/order/host_function.h"

CUresult api_stream_destroy(struct call *call, CUstream stream)
{
    if (!stream || stream_is_default(stream))
        return call_forward(call);
    timeline_stream_ending(stream);

    CUresult result = call_forward(call);
    if (!result && capture_any())
        capture_ended((struct stream_id){.handle = stream});
    return result;
}

CUresult api_begin_capture(struct call *call, CUstream stream)
{
    struct stream_id id = stream_identify(call_stream(call, stream));

    if (!timeline_capture_beginning(id))
        return CUDA_ERROR_OUT_OF_MEMORY;

    CUresult result = call_forward(call);
    if (result)
        capture_ended(id);
    return result;
}

CUresult api_end_capture(struct call *call, CUstream stream)
{
    struct stream_id id = stream_identify(call_stream(call, stream));
    CUresult result = call_forward(call);

    /* An invalidated capture ends with an error; a call from the wrong thread ends nothing. */
    if (!result || !stream_is_capturing(id.handle))
        capture_ended(id);
    return result;
}

struct callback_call {
    struct call *call;
    CUhostFn *function;
    CUstreamCallback *callback;
    void **data;
};

static CUresult queue_callback(struct work *work, void *data)
{
    const struct callback_call *given = data;

    return host_function_queue(work, given->function, given->callback, given->data,
                               call_original(given->call));
}

CUresult api_callback(struct call *call, CUstream stream, CUhostFn *function,
                      CUstreamCallback *callback, void **data)
{
    if (function ? !*function : !*callback)
        return call_forward(call);
    return work_queue(call_stream(call, stream), WORK_CALLBACK, queue_callback,
                      &(struct callback_call){call, function, callback, data});
}
