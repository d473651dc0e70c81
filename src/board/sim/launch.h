/* Modules, functions and the calls that launch them. Guarded by sim_lock. */
#ifndef PINSHIM_BOARD_SIM_LAUNCH_H
#define PINSHIM_BOARD_SIM_LAUNCH_H

#include "board/sim/call.h"

CUresult module_load(CUmodule *result, const void *image);
CUresult module_unload(CUmodule module);
CUresult module_get_function(CUfunction *result, CUmodule module, const char *name);
CUresult function_get_attribute(int *value, int attribute, CUfunction function);

CUresult launch(const struct kernel_node_params *params, CUstream stream);
CUresult launch_configured(const CUlaunchConfig *config, CUfunction function, void **arguments,
                           void **extra);
CUresult launch_on_devices(const CUDA_LAUNCH_PARAMS *list, unsigned count);

/* The oldest way to launch keeps the block's shape and the arguments in the function. */
CUresult function_set_block(CUfunction function, int x, int y, int z);
CUresult function_set_size(CUfunction function, unsigned size);
CUresult function_set_bytes(CUfunction function, int offset, const void *bytes, unsigned size);
CUresult launch_grid(CUfunction function, int width, int height, CUstream stream);

#endif
