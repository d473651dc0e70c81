/* The calls that launch a function. Guarded by sim_lock. */
#ifndef PINSHIM_BOARD_SIM_LAUNCH_H
#define PINSHIM_BOARD_SIM_LAUNCH_H

#include "board/sim/call.h"

CUresult launch(const CUDA_KERNEL_NODE_PARAMS *params, CUstream stream);
CUresult launch_configured(const CUlaunchConfig *config, CUfunction function, void **arguments,
                           void **extra);
CUresult launch_on_devices(const CUDA_LAUNCH_PARAMS *list, unsigned count);

/* The oldest way to launch keeps the block's shape and the arguments in the function. */
CUresult launch_set_block(CUfunction handle, int x, int y, int z);
CUresult launch_set_size(CUfunction handle, unsigned size);
CUresult launch_set_bytes(CUfunction handle, int offset, const void *bytes, unsigned size);
CUresult launch_grid(CUfunction handle, int width, int height, CUstream stream);

#endif
