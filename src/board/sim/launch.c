#include "board/sim/launch.h"

#include <string.h>

#include "board/sim/kernel.h"
#include "board/sim/module.h"
#include "board/sim/stream.h"

static bool shape_valid(const CUDA_KERNEL_NODE_PARAMS *params)
{
    uint64_t plane = (uint64_t)params->blockDimX * params->blockDimY;
    return params->gridDimX && params->gridDimY && params->gridDimZ && plane && params->blockDimZ &&
           plane <= KERNEL_MAX_THREADS && plane * params->blockDimZ <= KERNEL_MAX_THREADS;
}

CUresult step_kernel(struct step *step, const CUDA_KERNEL_NODE_PARAMS *params, CUresult if_too_long)
{
    const struct function *function =
        function_find_any(params->func ? params->func : (CUfunction)params->kern);
    if (!function)
        return CUDA_ERROR_INVALID_HANDLE;
    if (!shape_valid(params))
        return CUDA_ERROR_INVALID_VALUE;
    *step = (struct step){CU_GRAPH_NODE_TYPE_KERNEL,
                          {WORK_KERNEL, .launch = {.kernel = function->twin}},
                          .kernel = {*params, function->parameters, NULL}};
    return parameters_read(&function->parameters, params, if_too_long, step->work.launch.arguments);
}

CUresult launch(const CUDA_KERNEL_NODE_PARAMS *params, CUstream stream)
{
    struct step step;
    TRY(stream_open(&stream));
    TRY(step_kernel(&step, params, ERROR_LAUNCH_OUT_OF_RESOURCES));
    if (!function_runs_in(function_find_any(params->func), stream->object.context))
        return CUDA_ERROR_INVALID_HANDLE;
    return stream_submit(stream, &step);
}

CUresult launch_configured(const CUlaunchConfig *config, CUfunction function, void **arguments,
                           void **extra)
{
    if (!config)
        return CUDA_ERROR_INVALID_VALUE;
    return launch(&KERNEL_SHAPED_BY(config, function, arguments, extra), config->hStream);
}

CUresult launch_on_devices(const CUDA_LAUNCH_PARAMS *list, unsigned count)
{
    if (!list || !count)
        return CUDA_ERROR_INVALID_VALUE;
    for (unsigned i = 0; i < count; i++)
        if (!object_find(list[i].hStream, OBJECT_STREAM))
            return CUDA_ERROR_INVALID_HANDLE;
    for (const CUDA_LAUNCH_PARAMS *one = list; one < list + count; one++)
        TRY(launch(&KERNEL_SHAPED_BY(one, one->function, one->kernelParams, NULL), one->hStream));
    return CUDA_SUCCESS;
}

CUresult launch_set_block(CUfunction handle, int x, int y, int z)
{
    struct function *function = function_find(handle, false);
    if (!function)
        return CUDA_ERROR_INVALID_HANDLE;
    memcpy(function->block, (int[]){x, y, z}, sizeof function->block);
    return CUDA_SUCCESS;
}

CUresult launch_set_size(CUfunction handle, unsigned size)
{
    struct function *function = function_find(handle, false);
    if (!function)
        return CUDA_ERROR_INVALID_HANDLE;
    function->argument_bytes = size;
    return CUDA_SUCCESS;
}

CUresult launch_set_bytes(CUfunction handle, int offset, const void *bytes, unsigned size)
{
    struct function *function = function_find(handle, false);
    if (!function)
        return CUDA_ERROR_INVALID_HANDLE;
    if (!bytes || offset < 0 || (size_t)offset + size > sizeof function->arguments)
        return CUDA_ERROR_INVALID_VALUE;
    memcpy(function->arguments + offset, bytes, size);
    return CUDA_SUCCESS;
}

CUresult launch_grid(CUfunction handle, int width, int height, CUstream stream)
{
    struct function *function = function_find(handle, false);
    if (!function)
        return CUDA_ERROR_INVALID_HANDLE;
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, function->arguments,
                     CU_LAUNCH_PARAM_BUFFER_SIZE, &function->argument_bytes, CU_LAUNCH_PARAM_END};
    return launch(&(CUDA_KERNEL_NODE_PARAMS){handle, (unsigned)width, (unsigned)height, 1,
                                             function->block[0], function->block[1],
                                             function->block[2], .extra = extra},
                  stream);
}
