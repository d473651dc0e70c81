#include "shim/arguments/arguments.h"

#include "os/basics.h"
#include "shim/arguments/explain.h"

#include <stdlib.h>
#include <string.h>

/* The list follows the bytes. */
static void **list_of(const struct arguments *copy)
{
    return (void **)(void *)(copy->bytes + round_up(copy->size, sizeof(void *)));
}

static CUresult make_room(struct arguments *copy, size_t size, unsigned count)
{
    size_t needed = round_up(size, sizeof(void *)) + count * sizeof(void *);

    if (needed > sizeof copy->room && !(copy->bytes = copy->heap = malloc(needed)))
        return CUDA_ERROR_OUT_OF_MEMORY;
    copy->size = size;
    return CUDA_SUCCESS;
}

static CUresult copy_packed(struct arguments *copy, void *const *extra)
{
    const void *buffer = NULL;
    const size_t *size = NULL;

    for (; extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
        if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER)
            buffer = extra[1];
        else if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE)
            size = extra[1];
        else
            return CUDA_SUCCESS;
    }
    if (!buffer || !size || *size > MAX_PARAMETER_BYTES)
        return CUDA_SUCCESS;

    CUresult result = make_room(copy, *size, 0);
    if (!result)
        memcpy(copy->bytes, buffer, *size);
    return result;
}

static CUresult copy_list(struct arguments *copy, const CUDA_KERNEL_NODE_PARAMS *launch)
{
    const struct layout *layout = copy->layout = kernel_layout(copy->kernel, launch);

    if (!layout) {
        explain_word_left(copy->kernel, 0,
                          "the driver does not tell its parameters (give it device pointers, or "
                          "see --same-address)");
        return CUDA_SUCCESS;
    }

    CUresult result = make_room(copy, layout->size, layout->count);
    if (result)
        return result;
    memset(copy->bytes, 0, layout->size);
    for (unsigned i = 0; i < layout->count && copy->size; i++) {
        struct parameter parameter = layout->parameters[i];
        const void *value = launch->kernelParams[i];
        if (!value)
            copy->size = 0;
        else if (parameter.size == sizeof(uint64_t)) /* most are, and this needs no call */
            memcpy(copy->bytes + parameter.offset, value, sizeof(uint64_t));
        else
            memcpy(copy->bytes + parameter.offset, value, parameter.size);
    }
    return CUDA_SUCCESS;
}

static void make_empty(struct arguments *copy)
{
    copy->bytes = (unsigned char *)copy->room;
    copy->size = 0;
    copy->layout = NULL;
    copy->kernel = NULL;
    copy->heap = NULL;
}

CUresult arguments_copy(struct arguments *copy, const CUDA_KERNEL_NODE_PARAMS *launch)
{
    make_empty(copy);
    if (!launch->kernelParams == !launch->extra || !(copy->kernel = kernel_of(launch)))
        return CUDA_SUCCESS;
    return launch->extra ? copy_packed(copy, launch->extra) : copy_list(copy, launch);
}

CUresult arguments_assign(struct arguments *copy, const struct arguments *other)
{
    CUresult result = CUDA_SUCCESS;

    if (!copy->bytes || !arguments_alike(copy, other)) {
        arguments_free(copy);
        make_empty(copy);
        copy->layout = other->layout;
        result = make_room(copy, other->size, other->layout ? other->layout->count : 0);
    }
    copy->kernel = other->kernel;
    if (!result)
        memcpy(copy->bytes, other->bytes, other->size);
    return result;
}

void arguments_free(struct arguments *copy)
{
    free(copy->heap);
}

void arguments_give(struct arguments *copy, CUDA_KERNEL_NODE_PARAMS *launch)
{
    if (copy->layout) {
        launch->kernelParams = list_of(copy);
        for (unsigned i = 0; i < copy->layout->count; i++)
            launch->kernelParams[i] = copy->bytes + copy->layout->parameters[i].offset;
        return;
    }
    copy->extra[0] = CU_LAUNCH_PARAM_BUFFER_POINTER;
    copy->extra[1] = copy->bytes;
    copy->extra[2] = CU_LAUNCH_PARAM_BUFFER_SIZE;
    copy->extra[3] = &copy->size;
    copy->extra[4] = CU_LAUNCH_PARAM_END;
    launch->extra = copy->extra;
}

bool arguments_alike(const struct arguments *a, const struct arguments *b)
{
    return a->layout == b->layout && a->size == b->size;
}

bool arguments_equal(const struct arguments *a, const struct arguments *b)
{
    return arguments_alike(a, b) && !memcmp(a->bytes, b->bytes, a->size);
}
