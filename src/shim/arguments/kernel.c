#include "shim/arguments/kernel.h"

#include "os/lifecycle.h"
#include "os/lock.h"
#include "shim/arguments/layout_probe.h"
#include "shim/gpu/driver.h"
#include "util/log.h"
#include "util/spanmap.h"

#include <stdlib.h>
#include <string.h>

NOT_INHERITED static struct {
    struct spanmap by_handle;
    uint64_t serial;
} state;

static struct kernel *find(const void *handle)
{
    struct span span;

    return spanmap_find(&state.by_handle, (uintptr_t)handle, &span) ? (void *)span.value : NULL;
}

/* Needs the lock. */
static struct kernel *find_or_add(const void *handle)
{
    struct kernel *kernel = find(handle);
    uintptr_t key = (uintptr_t)handle;

    if (kernel || !handle || !(kernel = calloc(1, sizeof *kernel)))
        return kernel;
    kernel->serial = ++state.serial;
    if (spanmap_insert(&state.by_handle, (struct span){key, key + 1, (uintptr_t)kernel, NULL}))
        return kernel;
    free(kernel);
    return NULL;
}

/* Needs the lock. Other threads may be launching a kernel that is only looked up again. */
static void start_afresh(struct kernel *kernel, const struct kernel_name *name, uint64_t serial)
{
    if (memcmp(&kernel->name, name, sizeof *name) != 0)
        kernel->name = *name;
    kernel->serial = serial;
    kernel->numbers = kernel->host_addresses = kernel->checked = 0;
    kernel->launches = 0;
}

static void *handle_of(const CUDA_KERNEL_NODE_PARAMS *launch)
{
    return launch->func ? (void *)launch->func : (void *)launch->kern;
}

struct kernel *kernel_of(const CUDA_KERNEL_NODE_PARAMS *launch)
{
    struct kernel *kernel = find(handle_of(launch));

    if (kernel)
        return kernel;
    HOLD(LOCK_LAYOUTS);
    return find_or_add(handle_of(launch));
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
static CUresult learn(CUDA_KERNEL_NODE_PARAMS launch, struct layout **layout)
{
    void *handle = handle_of(&launch);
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
        if (!launch.gridDimX)
            return CUDA_ERROR_INVALID_VALUE;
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

const struct layout *kernel_layout(struct kernel *kernel, const CUDA_KERNEL_NODE_PARAMS *launch)
{
    if (kernel->is_learnt)
        return kernel->layout;

    DEFER_CANCELLATION();
    struct layout *learnt = calloc(1, sizeof *learnt);
    CUresult result = learnt ? learn(*launch, &learnt) : CUDA_ERROR_OUT_OF_MEMORY;
    const struct layout *layout = result ? NULL : layout_share(learnt);

    if (result)
        free(learnt);
    if (result && result != CUDA_ERROR_NOT_SUPPORTED)
        return NULL;
    HOLD(LOCK_LAYOUTS);
    if (!kernel->is_new && kernel->layout && kernel->layout != layout)
        start_afresh(kernel, &(struct kernel_name){0}, ++state.serial);
    kernel->layout = layout;
    kernel->is_new = false;
    kernel->is_learnt = true;
    return layout;
}

/* Needs the lock. */
static void hand_out(struct kernel *kernel, const struct kernel_name *name, uint64_t serial)
{
    start_afresh(kernel, name, serial);
    kernel->is_learnt = false;
    kernel->is_new = true;
}

void kernel_handed_out(const void *handle, const char *name)
{
    struct kernel_name parsed = {.types = mangled_parameters(name)};

    memcpy(parsed.text, name, strnlen(name, sizeof parsed.text - 1));
    HOLD(LOCK_LAYOUTS);
    struct kernel *kernel = find_or_add(handle);
    if (kernel)
        hand_out(kernel, &parsed, ++state.serial);
}

void kernel_function_handed_out(const void *function, const void *library_kernel)
{
    HOLD(LOCK_LAYOUTS);
    const struct kernel *origin = find_or_add(library_kernel);
    struct kernel *kernel = find_or_add(function);

    if (kernel && !origin)
        hand_out(kernel, &(struct kernel_name){0}, ++state.serial);
    else if (kernel && kernel->serial != origin->serial)
        hand_out(kernel, &origin->name, origin->serial);
}

void layout_forget(const void *handle)
{
    HOLD(LOCK_LAYOUTS);
    struct kernel *kernel = find(handle);

    if (kernel)
        kernel->is_learnt = false;
}
