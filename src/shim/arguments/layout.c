#include "shim/arguments/layout.h"

#include "os/lifecycle.h"
#include "os/lock.h"
#include "shim/arguments/layout_probe.h"
#include "shim/gpu/driver.h"
#include "util/log.h"
#include "util/spanmap.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

NOT_INHERITED static struct {
    struct spanmap by_handle; /* a value is a layout, or NULL for one that cannot be learnt */
    struct spanmap origins;   /* of functions: the kernel, and `hand_outs` at the time */
    atomic_uintptr_t hand_outs;
    SLIST_HEAD(, layout) distinct;
} state;

CUresult layout_append(struct layout **layout, size_t offset, size_t size)
{
    unsigned count = (*layout)->count + 1;

    if (offset < (*layout)->size || offset + size > MAX_PARAMETER_BYTES)
        return CUDA_ERROR_NOT_SUPPORTED;

    struct layout *longer = realloc(*layout, sizeof *longer + count * sizeof(struct parameter));
    if (!longer)
        return CUDA_ERROR_OUT_OF_MEMORY;
    longer->parameters[count - 1] = (struct parameter){offset, size};
    longer->count = count;
    longer->size = offset + size;
    *layout = longer;
    return CUDA_SUCCESS;
}

/* From CUDA 12.4. The only sign of the list's end is an invalid index. */
static CUresult ask_driver(void *handle, bool is_function, struct layout **layout)
{
    for (size_t index = 0;; index++) {
        size_t offset = 0, size = 0;
        CUresult result = is_function ? DRIVER(FuncGetParamInfo, handle, index, &offset, &size)
                                      : DRIVER(KernelGetParamInfo, handle, index, &offset, &size);
        if (result == CUDA_ERROR_INVALID_VALUE)
            return CUDA_SUCCESS;
        if (result || (result = layout_append(layout, offset, size)))
            return result;
    }
}

/* NOT_SUPPORTED is final. After any other failure the next launch may do better. */
static CUresult learn(void *handle, CUDA_KERNEL_NODE_PARAMS launch, struct layout **layout)
{
    int threads;
    /* A launch also takes a library's kernel, which the other calls do not. */
    CUresult result =
        DRIVER(FuncGetAttribute, &threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, handle);
    bool is_function = result != CUDA_ERROR_INVALID_HANDLE;
    const char *way = "the driver";

    if (is_function && result)
        return result;
    result = ask_driver(handle, is_function, layout);
    if (result == CUDA_ERROR_NOT_SUPPORTED && !(*layout)->count) {
        way = "a scratch graph";
        launch.func = handle;
        result = is_function ? CUDA_SUCCESS : DRIVER(KernelGetFunction, &launch.func, handle);
        if (!result)
            result = layout_probe(launch, layout);
    }
    if (!result)
        log_line(LOG_DEBUG, "kernel %p has %u parameters in %u bytes, says %s", handle,
                 (*layout)->count, (*layout)->size, way);
    return result;
}

/* Takes `*layout` over if it is the first of its kind. */
static const struct layout *intern(struct layout **layout)
{
    struct layout *known;

    SLIST_FOREACH (known, &state.distinct, link)
        if (known->count == (*layout)->count && !memcmp(known->parameters, (*layout)->parameters,
                                                        known->count * sizeof *known->parameters))
            return known;
    known = *layout;
    *layout = NULL;
    SLIST_INSERT_HEAD(&state.distinct, known, link);
    return known;
}

static const struct layout *keep(uintptr_t handle, struct layout **layout)
{
    struct span other;

    HOLD(LOCK_LAYOUTS);
    const struct layout *kept = layout ? intern(layout) : NULL;
    if (!spanmap_find(&state.by_handle, handle, &other))
        spanmap_insert(&state.by_handle, (struct span){handle, handle + 1, (uintptr_t)kept, NULL});
    return kept;
}

__attribute__((noinline)) static const struct layout *
learn_and_keep(void *handle, const CUDA_KERNEL_NODE_PARAMS *launch)
{
    DEFER_CANCELLATION();
    struct layout *layout = calloc(1, sizeof *layout);
    CUresult result = layout ? learn(handle, *launch, &layout) : CUDA_ERROR_OUT_OF_MEMORY;
    const struct layout *kept = NULL;

    if (!result || result == CUDA_ERROR_NOT_SUPPORTED)
        kept = keep((uintptr_t)handle, result ? NULL : &layout);
    free(layout);
    return kept;
}

const struct layout *layout_of(const CUDA_KERNEL_NODE_PARAMS *launch)
{
    void *handle = launch->func ? (void *)launch->func : (void *)launch->kern;
    struct span span;

    if (spanmap_find(&state.by_handle, (uintptr_t)handle, &span))
        return (const struct layout *)span.value;
    return handle ? learn_and_keep(handle, launch) : NULL;
}

void layout_forget(const void *handle)
{
    HOLD(LOCK_LAYOUTS);
    state.hand_outs++;
    spanmap_remove(&state.by_handle, (uintptr_t)handle);
}

void layout_note_function(const void *function, void *kernel)
{
    uintptr_t handle = (uintptr_t)function;
    struct span known;

    if (spanmap_find(&state.origins, handle, &known) && known.owner == kernel &&
        known.value == state.hand_outs)
        return;
    HOLD(LOCK_LAYOUTS);
    spanmap_remove(&state.by_handle, handle);
    spanmap_remove(&state.origins, handle);
    spanmap_insert(&state.origins, (struct span){handle, handle + 1, state.hand_outs, kernel});
}
