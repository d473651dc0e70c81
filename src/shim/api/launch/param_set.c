/*
 * The oldest way to launch: cuParamSet* keeps the arguments in the function, for any number of
 * later launches. Ranges come and go meanwhile, so the values are kept here too, and the driver has
 * their translation only for the length of a launch. LOCK_SET_PARAMETERS guards the kept values.
 */
#include "os/lock.h"
#include "shim/api/api.h"
#include "shim/arguments/translate.h"
#include "shim/gpu/timeline.h"
#include "shim/registry/translation.h"

#include <stdlib.h>

struct parameter_set {
    size_t size;
    uint64_t words[OLD_MAX_PARAMETER_BYTES / sizeof(uint64_t)];
};

CUresult api_param_set(struct call *call, CUfunction function, int offset, const void *bytes,
                       unsigned size)
{
    CUresult result = call_forward(call);

    if (result || !size || offset < 0 || (size_t)offset + size > OLD_MAX_PARAMETER_BYTES)
        return result;

    struct kernel *kernel = kernel_of(&(CUDA_KERNEL_NODE_PARAMS){.func = function});
    HOLD(LOCK_SET_PARAMETERS);
    if (!kernel || (!kernel->set && !(kernel->set = calloc(1, sizeof *kernel->set))))
        return CUDA_ERROR_OUT_OF_MEMORY;

    struct parameter_set *set = kernel->set;
    memcpy((char *)set->words + offset, bytes, size);
    set->size = max_size(set->size, (size_t)offset + size);
    return CUDA_SUCCESS;
}

static bool recall(CUfunction function, struct parameter_set *copy)
{
    const struct kernel *kernel = kernel_of(&(CUDA_KERNEL_NODE_PARAMS){.func = function});
    HOLD(LOCK_SET_PARAMETERS);
    const struct parameter_set *set = kernel ? kernel->set : NULL;

    if (set)
        *copy = *set;
    return set != NULL;
}

/* Gives the driver one side of each word that translation changed. */
static CUresult set_changed(CUfunction function, struct parameter_set *given,
                            const struct arguments *sent, bool translated)
{
    CUresult result = CUDA_SUCCESS;

    for (size_t i = 0; i < arguments_words(sent) && !result; i++) {
        uint64_t *word = arguments_word(sent, i);
        if (*word != given->words[i])
            result = DRIVER(ParamSetv, function, (int)(i * sizeof *word),
                            translated ? word : &given->words[i], sizeof *word);
    }
    return result;
}

CUresult api_launch_as_set(struct call *call, CUfunction function, CUstream stream)
{
    struct parameter_set given;

    if (!translation_concerns_kernels() || !recall(function, &given))
        return call_queue(call, stream, WORK_KERNEL);

    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, given.words, CU_LAUNCH_PARAM_BUFFER_SIZE,
                     &given.size, CU_LAUNCH_PARAM_END};
    /* With no grid, no layout is probed for: that might wipe what the function holds. */
    CUDA_KERNEL_NODE_PARAMS launch = {.func = function, .extra = extra};
    struct arguments sent;
    CUresult result = translate_launch(&launch, &sent, timelines.captures);

    if (!result)
        result = set_changed(function, &given, &sent, true);
    if (!result)
        result = call_queue(call, stream, WORK_KERNEL);
    set_changed(function, &given, &sent, false);
    arguments_free(&sent);
    return result;
}
