/*
 * Textures on linear memory, as objects and as references. The address is checked only when a
 * kernel fetches from it. Guarded by sim_lock.
 */
#ifndef PINSHIM_BOARD_SIM_TEXTURE_H
#define PINSHIM_BOARD_SIM_TEXTURE_H

#include "board/sim/object.h"

struct texture {
    struct object object;
    CUDA_RESOURCE_DESC resource;
};

CUresult texture_create(CUtexObject *result, const CUDA_RESOURCE_DESC *resource);
CUresult texture_describe(CUDA_RESOURCE_DESC *resource, CUtexObject handle);

CUresult texture_create_reference(struct texture **result);
/* Binds the aligned address at or below `address`. With no place for `offset`, it must be 0. */
CUresult texture_bind(size_t *offset, struct texture *texture, CUdeviceptr address, size_t pitch);
CUresult texture_get_address(CUdeviceptr *address, struct texture *texture);

#endif
