/* The calls that allocate, register and free memory, or ask about a pointer. Under sim_lock. */
#ifndef PINSHIM_BOARD_SIM_MEMORY_H
#define PINSHIM_BOARD_SIM_MEMORY_H

#include "board/sim/call.h"

CUresult memory_allocate(CUdeviceptr *result, size_t size);
CUresult memory_allocate_pitch(CUdeviceptr *result, size_t *pitch, size_t width, size_t height,
                               unsigned element);
CUresult memory_free(CUdeviceptr address);
CUresult memory_get_info(size_t *available, size_t *total);

CUresult host_allocate(void **result, size_t size, unsigned flags);
CUresult host_free(void *pointer);
CUresult host_register(void *pointer, size_t size, unsigned flags);
CUresult host_unregister(void *pointer);

CUresult pointer_get_device(CUdeviceptr *result, void *pointer, unsigned flags);
CUresult pointer_get_flags(unsigned *flags, void *pointer);
CUresult pointer_get_range(CUdeviceptr *base, size_t *size, CUdeviceptr address);
CUresult pointer_get_attribute(void *data, int attribute, CUdeviceptr address);
CUresult pointer_get_attributes(unsigned count, const int *attributes, void **data,
                                CUdeviceptr address);
CUresult pointer_set_attribute(const void *value, int attribute, CUdeviceptr address);

#endif
