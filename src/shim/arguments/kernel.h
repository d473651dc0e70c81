/*
 * What is known of each kernel, under its handle. The runtime unloads modules unseen, but a handle
 * that is used again must first be handed out again, and that is when its record starts afresh.
 *
 * LOCK_LAYOUTS guards changes. A record is never freed, so a launch uses it with no lock.
 */
#ifndef PINSHIM_ARGUMENTS_KERNEL_H
#define PINSHIM_ARGUMENTS_KERNEL_H

#include "shim/arguments/layout.h"
#include "shim/arguments/mangled.h"

#include <stdatomic.h>

struct kernel {
    struct kernel_name {
        char text[72]; /* its start; empty if it is unknown */
        struct types types;
    } name;
    uint64_t serial; /* a library kernel's functions have the same */
    const struct layout *_Atomic layout;
    atomic_bool is_learnt;
    bool is_new; /* it was handed out after `layout` was learnt */

    /* judge.c's memory of earlier launches: a bit for each of the arguments' first 64 words. */
    _Atomic uint64_t numbers, host_addresses, checked;
    atomic_uint launches, device_word;

    struct parameter_set *set; /* param_set.c's, under its lock */
};

/* NULL if the launch names no kernel, or memory runs out. */
struct kernel *kernel_of(const CUDA_KERNEL_NODE_PARAMS *launch);
/* NULL if it cannot be learnt. An old driver is probed only if the launch has a grid. */
const struct layout *kernel_layout(struct kernel *kernel, const CUDA_KERNEL_NODE_PARAMS *launch);

void kernel_handed_out(const void *handle, const char *name);
/* cuDNN asks for a library kernel's function at each launch, so asking again loses nothing. */
void kernel_function_handed_out(const void *function, const void *library_kernel);
/* For a handle that a graph gave: it is taken for the same kernel if it has the same layout. */
void layout_forget(const void *handle);

#endif
