/*
 * Pinned memory from the driver. Small leases share slabs; the others get a block each, and a few
 * of those are kept for reuse. Blocks belong to a context. One lock guards the pool, and is never
 * held across a driver call.
 */
#ifndef PINSHIM_GPU_POOL_H
#define PINSHIM_GPU_POOL_H

#include "shim/gpu/context.h"

struct lease {
    struct block *block;
    uintptr_t host;
    CUdeviceptr device;
    size_t size;
};

enum lease_kind {
    LEASE_ANY,
    /* Whole pages that nobody else has, and at least one more page of the block before them. */
    LEASE_EXCLUSIVE,
};

/*
 * The lease starts at the same offset within its page as the address `like`. Unless that is 0,
 * no other live lease may stand for any of the `size` bytes there.
 */
CUresult pool_take(CUcontext context, size_t size, uintptr_t like, enum lease_kind kind,
                   struct lease *lease);
/* May wait for the GPU, as freeing pinned memory does. */
void pool_give(struct lease *lease);
bool pool_lease_is_in(const struct lease *lease, CUcontext context);

/* Two pinned bytes that last as long as the context, for questions and copies that need any. */
CUresult pool_scratch(CUcontext context, struct lease *lease);
/* Makes an allocation in the caller's capture mode, to learn whether that forbids one. */
CUresult pool_probe_capture(CUcontext context);
/* Frees a block for the sake of its wait, the one for a whole context that spares a capture. */
CUresult pool_await_gpu(CUcontext context);

/* The device address for a host or device address in any block; else 0. Takes no lock. */
CUdeviceptr pool_device_address(uintptr_t address);

/* Frees the context's unused blocks. */
void pool_trim(CUcontext context);
/* The context has ended, and taken its blocks along. NULL stands for every context. */
void pool_forget(CUcontext context);
void pool_forked(void);

#endif
