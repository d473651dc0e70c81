/* Checks a copy of any shape against the memory that it names. Under sim_lock. */
#ifndef PINSHIM_BOARD_SIM_SHAPE_H
#define PINSHIM_BOARD_SIM_SHAPE_H

#include "board/sim/work.h"

/* One end of a copy as the program describes it. */
struct operand {
    int type;
    uintptr_t address; /* or the array */
    size_t x, y, z, pitch, height;
};

CUDA_MEMCPY3D shape_describe(struct operand to, struct operand from, size_t width, size_t height,
                             size_t depth);
bool shape_is_empty(const CUDA_MEMCPY3D *params);
CUresult shape_resolve(const CUDA_MEMCPY3D *params, struct copy *copy);

#endif
