/*
 * Where each kernel's parameters lie. Asking the driver costs over a microsecond, so a layout is
 * kept under the kernel's handle. The runtime unloads modules unseen, but a handle that is used
 * again must first be handed out again, and that is when its layout is forgotten.
 *
 * LOCK_LAYOUTS guards changes. A layout is constant, shared by all the kernels that have it, and
 * never freed, so using one needs no lock.
 */
#ifndef PINSHIM_ARGUMENTS_LAYOUT_H
#define PINSHIM_ARGUMENTS_LAYOUT_H

#include "shim/gpu/abi.h"

#include <stdbool.h>
#include <sys/queue.h>

enum {
    MAX_PARAMETER_BYTES = 32764,
    /* Before CUDA 12.1. */
    OLD_MAX_PARAMETER_BYTES = 4096
};

struct layout {
    SLIST_ENTRY(layout) link;
    unsigned count, size;
    struct parameter {
        uint16_t offset, size;
    } parameters[];
};

/* NULL if it cannot be learnt. Only the kernel and the shape of the launch are looked at. */
const struct layout *layout_of(const CUDA_KERNEL_NODE_PARAMS *launch);
void layout_forget(const void *handle);
/*
 * The same for a kernel's function, which cuDNN asks for at each launch. Its layout is kept if it
 * came from that kernel before, and no handle that could be another kernel was handed out since.
 */
void layout_note_function(const void *function, void *kernel);

/* Adds a parameter to a layout that is being learnt. NOT_SUPPORTED if it is out of order. */
CUresult layout_append(struct layout **layout, size_t offset, size_t size);

#endif
