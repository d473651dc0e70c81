#include "board/sim/module.h"

#include <stdlib.h>
#include <string.h>

#include "board/sim/context.h"
#include "board/sim/kernel.h"
#include "board/sim/lacks.h"
#include "board/sim/queue.h"

enum {
    MAX_FUNCTIONS = 1 << 16,
    LAST_FUNCTION_ATTRIBUTE = 15
};

struct CUmod_st {
    struct object object;
    char *text;
};

/* A handle is the address of a slot, and a new function takes the first that is free. */
static struct function *slots[MAX_FUNCTIONS];
static size_t slots_used;

static void module_finish(void *self)
{
    CUmodule module = self;
    for (size_t i = 0; i < slots_used; i++) {
        if (slots[i] && slots[i]->module == module) {
            free(slots[i]);
            slots[i] = NULL;
        }
    }
    free(module->text);
}

CUresult module_load(CUmodule *result, const void *image, CUcontext context)
{
    static const char *const compiled[] = {"\177ELF", "\x50\xed\x55\xba", "\xb1\x43\x62\x46"};
    if (!result || !image)
        return CUDA_ERROR_INVALID_VALUE;
    for (size_t i = 0; i < COUNT_OF(compiled); i++)
        if (strncmp(image, compiled[i], strlen(compiled[i])) == 0)
            return lacks_real_kernels();
    if (!strstr(image, ".version") && !strstr(image, ".entry"))
        return CUDA_ERROR_INVALID_IMAGE;
    CUmodule module = object_new(OBJECT_MODULE, sizeof *module, context, module_finish);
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

/* The text after the entry's name, or NULL. */
static const char *find_entry(const char *text, const char *name)
{
    while ((text = strstr(text, ".entry"))) {
        text += strlen(".entry");
        text += strspn(text, " \t\n");
        size_t length = strcspn(text, " \t\n({");
        if (length == strlen(name) && strncmp(text, name, length) == 0)
            return text + length;
    }
    return NULL;
}

static CUresult give_handle(CUfunction *result, const struct function *wanted)
{
    size_t free_slot = slots_used;
    for (size_t i = slots_used; i-- > 0;) {
        if (!slots[i])
            free_slot = i;
        else if (slots[i]->module == wanted->module && slots[i]->entry == wanted->entry &&
                 slots[i]->is_kernel == wanted->is_kernel)
            return GIVE(result, (CUfunction)&slots[i]);
    }
    if (free_slot == MAX_FUNCTIONS || !(slots[free_slot] = malloc(sizeof *wanted)))
        return CUDA_ERROR_OUT_OF_MEMORY;
    *slots[free_slot] = *wanted;
    slots_used = larger(slots_used, free_slot + 1);
    return GIVE(result, (CUfunction)&slots[free_slot]);
}

CUresult module_get_function(CUfunction *result, CUmodule module, const char *name, bool as_kernel)
{
    if (!object_find(module, OBJECT_MODULE))
        return CUDA_ERROR_INVALID_HANDLE;
    if (!result || !name)
        return CUDA_ERROR_INVALID_VALUE;
    const char *entry = find_entry(module->text, name);
    if (!entry)
        return CUDA_ERROR_NOT_FOUND;
    struct function function = {module, kernel_named(name), entry, .is_kernel = as_kernel,
                                .block = {1, 1, 1}};
    if (!function.twin || !parameters_parse(entry, &function.parameters))
        return lacks_real_kernels();
    return give_handle(result, &function);
}

CUresult module_function_of_kernel(CUfunction *result, CUfunction kernel)
{
    const struct function *found = function_find(kernel, true);
    if (!found)
        return CUDA_ERROR_INVALID_HANDLE;
    struct function function = *found;
    function.is_kernel = false;
    return result ? give_handle(result, &function) : CUDA_ERROR_INVALID_VALUE;
}

struct function *function_find_any(CUfunction handle)
{
    uintptr_t offset = (uintptr_t)handle - (uintptr_t)slots;
    return offset < sizeof slots && offset % sizeof(void *) == 0 ? *(struct function **)handle
                                                                 : NULL;
}

struct function *function_find(CUfunction handle, bool is_kernel)
{
    struct function *function = function_find_any(handle);
    return function && function->is_kernel == is_kernel ? function : NULL;
}

bool function_runs_in(const struct function *function, CUcontext context)
{
    CUcontext own = function->module->object.context;
    return !own || own == context;
}

/* Attribute 0 is the largest block. The twins use no shared, constant or local memory. */
CUresult function_get_attribute(int *value, int attribute, CUfunction handle)
{
    if (!function_find(handle, false))
        return CUDA_ERROR_INVALID_HANDLE;
    if (attribute < 0 || attribute > LAST_FUNCTION_ATTRIBUTE)
        return CUDA_ERROR_INVALID_VALUE;
    return GIVE(value, attribute == 0 ? KERNEL_MAX_THREADS : 0);
}

CUresult function_get_parameter(CUfunction handle, bool is_kernel, size_t index, size_t *offset,
                                size_t *size)
{
    const struct function *function = function_find(handle, is_kernel);
    if (!function)
        return CUDA_ERROR_INVALID_HANDLE;
    if (index >= function->parameters.count)
        return CUDA_ERROR_INVALID_VALUE;
    if (size)
        *size = function->parameters.each[index].size;
    return GIVE(offset, function->parameters.each[index].offset);
}
