/* Work that can reach any byte whose device address the program has. */
#include "shim/api/api.h"

CUresult api_launch(struct call *call, CUstream stream)
{
    return call_queue(call, stream, WORK_KERNEL);
}

struct launches {
    struct call *call;
    const CUDA_LAUNCH_PARAMS *rest;
    unsigned count;
};

/* One call launches on several streams, so it is made inside the bracket of each. */
static CUresult enter_next(struct work *work, void *data)
{
    struct launches *launches = data;

    (void)work;
    if (!launches->count--)
        return call_forward(launches->call);
    return work_queue(call_stream(launches->call, launches->rest++->hStream), WORK_KERNEL,
                      enter_next, launches);
}

CUresult api_launch_many(struct call *call, const CUDA_LAUNCH_PARAMS *launches, unsigned count)
{
    return enter_next(NULL, &(struct launches){call, launches, launches ? count : 0});
}
