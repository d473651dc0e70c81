/*
 * Pinned host memory over a real driver: the board's refusals, and on Tegra boards allocations
 * that are descriptor mappings, registered with the real driver. The module's own lock guards the
 * ledger and is never held across a driver call that can wait.
 */
#ifndef PINSHIM_BOARD_MODEL_HOST_H
#define PINSHIM_BOARD_MODEL_HOST_H

#include "shim/gpu/abi.h"

/* Once, before the rest. */
void host_start(void);

CUresult host_register(void *pointer, size_t size, unsigned flags);
CUresult host_unregister(void *pointer);
CUresult host_allocate(void **result, size_t size, unsigned flags);
CUresult host_free(void *pointer);

/* The address under which the real driver knows this byte: its second one, if it has two. */
void *host_as_registered(void *pointer);

/* These follow a call of the real driver, and pass on its `result`. */
CUresult host_adjust_flags(CUresult result, unsigned *flags, void *pointer);
CUresult host_adjust_addresses(CUresult result, unsigned count, const int *attributes,
                               void *const *values, void *pointer);
CUresult host_forget_dead(CUresult result);

#endif
