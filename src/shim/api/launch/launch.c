/* The calls that launch a kernel with their own arguments, and those that hand out its handle. */
#include "shim/api/api.h"
#include "shim/api/graph/kernel_node.h"
#include "shim/arguments/translate.h"
#include "shim/registry/translation.h"

#include <stdlib.h>

static bool is_captured(const struct call *call, CUstream stream)
{
    return stream_is_capturing(call_stream(call, stream));
}

static CUresult launch_translated(struct call *call, const CUDA_KERNEL_NODE_PARAMS *given,
                                  void ***list, void ***extra, CUstream stream)
{
    CUDA_KERNEL_NODE_PARAMS sent = *given;
    bool captured = is_captured(call, stream);
    struct arguments copy;
    CUresult result = translate_launch(&sent, &copy, captured);

    *list = sent.kernelParams;
    if (extra)
        *extra = sent.extra;
    if (!result)
        result = api_launch(call, stream);
    if (!result && captured)
        kernel_node_captured(call_stream(call, stream), given, &copy);
    arguments_free(&copy);
    return result;
}

CUresult api_launch_kernel(struct call *call, const CUDA_KERNEL_NODE_PARAMS *given, void ***list,
                           void ***extra, CUstream stream)
{
    return translation_any() ? launch_translated(call, given, list, extra, stream)
                             : api_launch(call, stream);
}

CUresult api_launch_configured(struct call *call, const CUlaunchConfig *config, CUfunction function,
                               void ***list, void ***extra)
{
    if (!config)
        return call_forward(call);
    return api_launch_kernel(call, &KERNEL_SHAPED_BY(config, function, *list, *extra), list, extra,
                             config->hStream);
}

CUresult api_launch_on_devices(struct call *call, CUDA_LAUNCH_PARAMS **launches, unsigned count)
{
    if (!translation_any() || !*launches || !count)
        return api_launch_many(call, *launches, count);

    CUDA_LAUNCH_PARAMS *sent = calloc(count, sizeof *sent);
    struct arguments *copies = calloc(count, sizeof *copies);
    CUresult result = sent && copies ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;

    for (unsigned i = 0; i < count && !result; i++) {
        const CUDA_LAUNCH_PARAMS *one = &(*launches)[i];
        CUDA_KERNEL_NODE_PARAMS launch =
            KERNEL_SHAPED_BY(one, one->function, one->kernelParams, NULL);
        result = translate_launch(&launch, &copies[i], is_captured(call, one->hStream));
        sent[i] = *one;
        sent[i].kernelParams = launch.kernelParams;
    }
    if (!result) {
        *launches = sent;
        result = api_launch_many(call, sent, count);
    }
    for (unsigned i = 0; copies && i < count; i++)
        arguments_free(&copies[i]);
    free(copies);
    free(sent);
    return result;
}

CUresult api_hand_out_kernels(struct call *call, const void *handles, unsigned count)
{
    CUresult result = call_forward(call);

    for (unsigned i = 0; !result && handles && i < count; i++)
        layout_forget(((void *const *)handles)[i]);
    return result;
}

CUresult api_hand_out_function(struct call *call, const CUfunction *function, CUkernel kernel)
{
    CUresult result = call_forward(call);

    if (!result && function)
        layout_note_function(*function, kernel);
    return result;
}
