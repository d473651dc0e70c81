/*
 * Modules and libraries, and the functions and kernels in them. Guarded by sim_lock. As in a real
 * driver, the handle of an unloaded function is soon that of another.
 */
#ifndef PINSHIM_BOARD_SIM_MODULE_H
#define PINSHIM_BOARD_SIM_MODULE_H

#include "board/sim/parameters.h"

struct function {
    CUmodule module;
    const struct kernel *twin;
    const char *entry; /* in the module's text */
    struct parameters parameters;
    bool is_kernel; /* its handle is a library's CUkernel, which only some calls take */

    /* The oldest way to launch keeps the block's shape and the arguments here. */
    unsigned block[3];
    size_t argument_bytes;
    char arguments[MAX_PARAMETER_BYTES];
};

/* A library is a module that belongs to no context. */
CUresult module_load(CUmodule *result, const void *image, CUcontext context);
CUresult module_unload(CUmodule module);
CUresult module_get_function(CUfunction *result, CUmodule module, const char *name, bool as_kernel);
CUresult module_function_of_kernel(CUfunction *result, CUfunction kernel);

/* NULL unless the handle is a live one, of either kind; or of the one kind. */
struct function *function_find_any(CUfunction handle);
struct function *function_find(CUfunction handle, bool is_kernel);
bool function_runs_in(const struct function *function, CUcontext context);

CUresult function_get_attribute(int *value, int attribute, CUfunction handle);
CUresult function_get_parameter(CUfunction handle, bool is_kernel, size_t index, size_t *offset,
                                size_t *size);

#endif
