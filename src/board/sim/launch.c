#include "board/sim/launch.h"

#include <stdlib.h>
#include <string.h>

#include "board/sim/context.h"
#include "board/sim/kernel.h"
#include "board/sim/queue.h"
#include "board/sim/stream.h"

enum {
    MAX_THREADS = 1024,
    EXTRA_BUFFER = 1,
    EXTRA_SIZE = 2,
    LAST_FUNCTION_ATTRIBUTE = 15
};

struct CUfunc_st {
    struct object object;
    CUfunction next;
    const struct kernel *kernel;
    unsigned block[3];
    uint64_t arguments[KERNEL_MAX_ARGUMENTS];
    size_t argument_bytes;
};

struct CUmod_st {
    struct object object;
    char *text;
    CUfunction functions;
};

static void module_finish(void *self)
{
    CUmodule module = self;
    for (CUfunction function = module->functions, next; function; function = next) {
        next = function->next;
        object_destroy(function);
        object_release(function);
    }
    free(module->text);
}

CUresult module_load(CUmodule *result, const void *image)
{
    static const char elf[] = "\177ELF", fat_binary[] = "\x50\xed\x55\xba";
    if (!result || !image)
        return CUDA_ERROR_INVALID_VALUE;
    if (strncmp(image, elf, strlen(elf)) == 0 ||
        strncmp(image, fat_binary, strlen(fat_binary)) == 0)
        return CUDA_ERROR_NOT_SUPPORTED;
    if (!strstr(image, ".version") && !strstr(image, ".entry"))
        return CUDA_ERROR_INVALID_IMAGE;
    CUmodule module = object_new(OBJECT_MODULE, sizeof *module, context_current(), module_finish);
    if (!module)
        return CUDA_ERROR_OUT_OF_MEMORY;
    module->text = strdup(image);
    if (!module->text) {
        object_destroy(module);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    return GIVE(result, module);
}

CUresult module_unload(CUmodule module)
{
    queue_drain(context_current());
    return object_destroy_handle(module, OBJECT_MODULE, CUDA_ERROR_INVALID_HANDLE);
}

static bool has_entry(const char *text, const char *name)
{
    while ((text = strstr(text, ".entry"))) {
        text += strlen(".entry");
        text += strspn(text, " \t\n");
        size_t length = strcspn(text, " \t\n({");
        if (length == strlen(name) && strncmp(text, name, length) == 0)
            return true;
    }
    return false;
}

CUresult module_get_function(CUfunction *result, CUmodule module, const char *name)
{
    if (!object_find(module, OBJECT_MODULE))
        return CUDA_ERROR_INVALID_HANDLE;
    if (!result || !name)
        return CUDA_ERROR_INVALID_VALUE;
    if (!has_entry(module->text, name))
        return CUDA_ERROR_NOT_FOUND;
    const struct kernel *kernel = kernel_named(name);
    if (!kernel)
        return CUDA_ERROR_NOT_SUPPORTED;
    for (CUfunction known = module->functions; known; known = known->next)
        if (known->kernel == kernel)
            return GIVE(result, known);
    CUfunction function =
        object_new(OBJECT_FUNCTION, sizeof *function, module->object.context, NULL);
    if (!function)
        return CUDA_ERROR_OUT_OF_MEMORY;
    object_hold(function);
    function->kernel = kernel;
    function->block[0] = function->block[1] = function->block[2] = 1;
    function->next = module->functions;
    module->functions = function;
    return GIVE(result, function);
}

static CUresult check_function(CUfunction function)
{
    return object_find(function, OBJECT_FUNCTION) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

/* Attribute 0 is the largest block. The twins use no shared, constant or local memory. */
CUresult function_get_attribute(int *value, int attribute, CUfunction function)
{
    TRY(check_function(function));
    if (attribute < 0 || attribute > LAST_FUNCTION_ATTRIBUTE)
        return CUDA_ERROR_INVALID_VALUE;
    return GIVE(value, attribute == 0 ? MAX_THREADS : 0);
}

static CUresult unpack_extra(void **extra, uint64_t *arguments, size_t size)
{
    const void *buffer = NULL;
    const size_t *given = NULL;
    for (; extra[0]; extra += 2) {
        if ((uintptr_t)extra[0] == EXTRA_BUFFER)
            buffer = extra[1];
        else if ((uintptr_t)extra[0] == EXTRA_SIZE)
            given = extra[1];
        else
            return CUDA_ERROR_INVALID_VALUE;
    }
    if (!buffer || !given || *given < size)
        return CUDA_ERROR_INVALID_VALUE;
    memcpy(arguments, buffer, size);
    return CUDA_SUCCESS;
}

static bool shape_valid(const struct kernel_node_params *params)
{
    for (size_t i = 0; i < COUNT_OF(params->grid); i++)
        if (!params->grid[i] || !params->block[i] || params->block[i] > MAX_THREADS)
            return false;
    return params->block[0] * params->block[1] * params->block[2] <= MAX_THREADS;
}

CUresult step_kernel(struct step *step, const struct kernel_node_params *params)
{
    TRY(check_function(params->function));
    if (!shape_valid(params) || !params->arguments == !params->extra)
        return CUDA_ERROR_INVALID_VALUE;
    const struct kernel *kernel = params->function->kernel;
    *step = (struct step){
        CU_GRAPH_NODE_TYPE_KERNEL, {WORK_KERNEL, .launch = {.kernel = kernel}}, .kernel = *params};
    uint64_t *arguments = step->work.launch.arguments;
    if (params->extra)
        return unpack_extra(params->extra, arguments, kernel->argument_count * sizeof *arguments);
    for (unsigned i = 0; i < kernel->argument_count; i++)
        memcpy(&arguments[i], params->arguments[i], sizeof *arguments);
    return CUDA_SUCCESS;
}

CUresult launch(const struct kernel_node_params *params, CUstream stream)
{
    struct step step;
    TRY(stream_open(&stream));
    TRY(step_kernel(&step, params));
    if (params->function->object.context != stream->object.context)
        return CUDA_ERROR_INVALID_HANDLE;
    return stream_submit(stream, &step);
}

#define PARAMS_OF(config, function, arguments, extra)                                              \
    (&(struct kernel_node_params){function,                                                        \
                                  {(config)->gridDimX, (config)->gridDimY, (config)->gridDimZ},    \
                                  {(config)->blockDimX, (config)->blockDimY, (config)->blockDimZ}, \
                                  (config)->sharedMemBytes,                                        \
                                  arguments,                                                       \
                                  extra})

CUresult launch_configured(const CUlaunchConfig *config, CUfunction function, void **arguments,
                           void **extra)
{
    if (!config)
        return CUDA_ERROR_INVALID_VALUE;
    return launch(PARAMS_OF(config, function, arguments, extra), config->hStream);
}

CUresult launch_on_devices(const CUDA_LAUNCH_PARAMS *list, unsigned count)
{
    if (!list || !count)
        return CUDA_ERROR_INVALID_VALUE;
    for (unsigned i = 0; i < count; i++)
        if (!object_find(list[i].hStream, OBJECT_STREAM))
            return CUDA_ERROR_INVALID_HANDLE;
    for (const CUDA_LAUNCH_PARAMS *one = list; one < list + count; one++)
        TRY(launch(PARAMS_OF(one, one->function, one->kernelParams, NULL), one->hStream));
    return CUDA_SUCCESS;
}

CUresult function_set_block(CUfunction function, int x, int y, int z)
{
    TRY(check_function(function));
    memcpy(function->block, (int[]){x, y, z}, sizeof function->block);
    return CUDA_SUCCESS;
}

CUresult function_set_size(CUfunction function, unsigned size)
{
    TRY(check_function(function));
    function->argument_bytes = size;
    return CUDA_SUCCESS;
}

CUresult function_set_bytes(CUfunction function, int offset, const void *bytes, unsigned size)
{
    TRY(check_function(function));
    if (!bytes || offset < 0 || (size_t)offset + size > sizeof function->arguments)
        return CUDA_ERROR_INVALID_VALUE;
    memcpy((char *)function->arguments + offset, bytes, size);
    return CUDA_SUCCESS;
}

CUresult launch_grid(CUfunction function, int width, int height, CUstream stream)
{
    TRY(check_function(function));
    void *extra[] = {(void *)EXTRA_BUFFER, function->arguments, (void *)EXTRA_SIZE,
                     &function->argument_bytes, NULL};
    struct kernel_node_params params = {
        function, {(unsigned)width, (unsigned)height, 1}, .extra = extra};
    memcpy(params.block, function->block, sizeof params.block);
    return launch(&params, stream);
}
