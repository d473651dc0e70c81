/* The calls that launch a kernel with their own arguments, and those that hand out its handle. */
#include "shim/api/api.h"
#include "shim/api/graph/kernel_node.h"
#include "shim/arguments/translate.h"
#include "shim/registry/translation.h"

#include <stdlib.h>

CUresult api_launch_kernel(struct call *call, const CUDA_KERNEL_NODE_PARAMS *given, void ***list,
                           void ***extra, CUstream stream)
{
    bool names_ranges = settings()->reach == REACH_ARGUMENTS && table_is_needed();

    registry_alias_lasting();
    if (!translation_concerns_kernels() && !names_ranges)
        return call_queue(call, stream, WORK_KERNEL);

    struct work work = work_on(call_stream(call, stream));
    CUDA_KERNEL_NODE_PARAMS sent = *given;
    struct named_ranges named;
    struct arguments copy;
    CUresult result = translate_launch(&sent, &copy, work.captured);

    *list = sent.kernelParams;
    if (extra)
        *extra = sent.extra;
    if (!result && names_ranges && translate_name_ranges(&copy, given, &named))
        work.named = &named;
    if (!result)
        result = work_submit(&work, WORK_KERNEL, call_forward_as_work, call);
    if (!result && work.captured)
        kernel_node_captured(work.stream, given, &copy);
    arguments_free(&copy);
    return result;
}

CUresult api_launch_configured(struct call *call, const CUlaunchConfig *config, CUfunction function,
                               void ***list, void ***extra)
{
    if (!config)
        return call_forward(call);
    return api_launch_kernel(call, &KERNEL_SHAPED_BY(config, function, *list, *extra), list, extra,
                             config->hStream);
}

struct device_launch {
    struct work work;
    struct arguments copy;
    struct call *call;
    bool is_last;
};

/* One call launches on several streams, so it is made from within the work of each. */
static CUresult submit_next(struct work *work, void *data)
{
    struct device_launch *one = data;

    (void)work;
    return work_submit(&one->work, WORK_KERNEL, one->is_last ? call_forward_as_work : submit_next,
                       one->is_last ? (void *)one->call : one + 1);
}

CUresult api_launch_on_devices(struct call *call, CUDA_LAUNCH_PARAMS **launches, unsigned count)
{
    if (!*launches || !count)
        return call_forward(call);

    CUDA_LAUNCH_PARAMS *sent = calloc(count, sizeof *sent);
    struct device_launch *each = calloc(count, sizeof *each);
    CUresult result = sent && each ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;

    for (unsigned i = 0; i < count && !result; i++) {
        sent[i] = (*launches)[i];
        CUDA_KERNEL_NODE_PARAMS launch =
            KERNEL_SHAPED_BY(&sent[i], sent[i].function, sent[i].kernelParams, NULL);
        each[i].work = work_on(call_stream(call, sent[i].hStream));
        each[i].call = call;
        each[i].is_last = i + 1 == count;
        if (translation_concerns_kernels())
            result = translate_launch(&launch, &each[i].copy, each[i].work.captured);
        sent[i].kernelParams = launch.kernelParams;
    }
    if (!result) {
        *launches = sent;
        result = submit_next(NULL, each);
    }
    for (unsigned i = 0; each && i < count; i++)
        arguments_free(&each[i].copy);
    free(each);
    free(sent);
    return result;
}

CUresult api_hand_out_kernel(struct call *call, const void *handle, const char *name)
{
    CUresult result = call_forward(call);

    if (!result && handle && name)
        kernel_handed_out(*(void *const *)handle, name);
    return result;
}

CUresult api_hand_out_kernels(struct call *call, const void *handles, unsigned count)
{
    CUresult result = call_forward(call);

    for (unsigned i = 0; !result && handles && i < count; i++)
        kernel_handed_out(((void *const *)handles)[i], "");
    return result;
}

CUresult api_hand_out_function(struct call *call, const CUfunction *function, CUkernel kernel)
{
    CUresult result = call_forward(call);

    if (!result && function)
        kernel_function_handed_out(*function, kernel);
    return result;
}
