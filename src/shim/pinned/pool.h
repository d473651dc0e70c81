/*
 * Leases of pinned memory. Small ones share slabs; the others get a block each. LOCK_POOL guards
 * the slabs.
 */
#ifndef PINSHIM_PINNED_POOL_H
#define PINSHIM_PINNED_POOL_H

#include "shim/pinned/block.h"

struct lease {
    struct block *block;
    struct slab *slab; /* NULL if it shares no page */
    uintptr_t host;
    CUdeviceptr device;
    size_t size;
};

enum lease_kind {
    LEASE_ANY,
    /*
     * For an alias: whole pages that have served no other addresses than these, and at least one
     * more page of the block before them.
     */
    LEASE_EXCLUSIVE,
};

/*
 * The lease starts at the same offset within its page as the address `like`. Unless that is 0,
 * no other live lease may stand for any of the `size` bytes there.
 */
CUresult pool_take(CUcontext context, size_t size, uintptr_t like, enum lease_kind kind,
                   struct lease *lease);
/* All of an idle block that has at least `size` bytes, if there is one. */
bool pool_take_idle(CUcontext context, size_t size, struct lease *lease);
/* Makes no driver call: block_trim frees what is not worth keeping. */
void pool_give(struct lease *lease);

static inline bool pool_lease_is_in(const struct lease *lease, CUcontext context)
{
    return lease->block && lease->block->context == context;
}

#endif
