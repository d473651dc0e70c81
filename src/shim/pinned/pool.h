/*
 * Leases of pinned memory. A block that backs ranges stands for one window of the program's
 * addresses, byte for byte. So ranges that are neighbours in a block are neighbours to the program
 * too, and a kernel that runs past one never meets an unrelated buffer. LOCK_POOL guards leases.
 */
#ifndef PINSHIM_PINNED_POOL_H
#define PINSHIM_PINNED_POOL_H

#include "shim/pinned/block.h"

struct lease {
    struct block *block;
    CUdeviceptr key; /* `device` as it was at first; 0 if it stands for no range */
    uintptr_t host;
    CUdeviceptr device;
    size_t size;
};

/* The program's bytes that pinned memory is to stand for. */
struct lease_request {
    CUcontext context;
    uintptr_t host;
    size_t size;
    bool is_brief; /* it is likely to end soon, and one of another size to follow */
};

/*
 * The lease has the range's offset within its page, and its block the whole pages round it. If
 * `block` is given it lies there, or fails. Otherwise the block has one more page before those.
 */
CUresult pool_lease(struct lease_request request, struct block *block, struct lease *lease);
/* Whether another lease has any of these bytes, which lie beside the caller's own. */
bool pool_is_leased(CUdeviceptr device, size_t size);
/* A block for adjacent ranges to lease from. Close it once they have. */
CUresult pool_open_block(struct lease_request run, struct block **block);
/* The block in use whose pool_shift is this, if it has room for the range; else NULL. */
struct block *pool_open_shifted(struct lease_request request, CUdeviceptr shift);
void pool_close_block(struct block *block);
/* From the addresses of an open block's window to its device addresses. */
CUdeviceptr pool_shift(struct block *block);

/* For staging: a block of its own; or all of an idle one with that many bytes, if there is one. */
CUresult pool_take_plain(CUcontext context, size_t size, struct lease *lease);
bool pool_take_idle(CUcontext context, size_t size, struct lease *lease);

/* Makes no driver call: block_trim frees what is not worth keeping. */
void pool_give(struct lease *lease);

/*
 * For a graph, which can run after its range was unregistered. While the lease at this pinned
 * address is kept, only the very same range gets it again. NULL if there is none.
 */
struct kept_lease *lease_keep(uintptr_t address);
/* Takes NULL, and a lease whose context has ended. Makes no driver call. */
void lease_let_go(struct kept_lease *kept);
bool lease_is_kept_for(struct lease_request request);

static inline bool pool_lease_is_in(const struct lease *lease, CUcontext context)
{
    return lease->block && lease->block->context == context;
}

#endif
