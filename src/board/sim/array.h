/* CUDA arrays, kept as rows of device memory. Guarded by sim_lock. */
#ifndef PINSHIM_BOARD_SIM_ARRAY_H
#define PINSHIM_BOARD_SIM_ARRAY_H

#include "board/sim/object.h"

struct CUarray_st {
    struct object object;
    CUDA_ARRAY3D_DESCRIPTOR descriptor;
    size_t element, row_bytes, height, depth;
    struct region *region;
};

CUresult array_create(CUarray *result, const CUDA_ARRAY3D_DESCRIPTOR *descriptor);
CUresult array_create_2d(CUarray *result, const struct array_descriptor_2d *descriptor);
CUresult array_describe(CUDA_ARRAY3D_DESCRIPTOR *descriptor, CUarray array);
CUresult array_describe_2d(struct array_descriptor_2d *descriptor, CUarray array);
CUresult array_destroy(CUarray array);

#endif
