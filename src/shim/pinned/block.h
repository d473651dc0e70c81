/*
 * Blocks of pinned memory from the driver, and the one budget for those that back no range: idle
 * ones, and staging. Blocks belong to a context. LOCK_POOL guards them.
 */
#ifndef PINSHIM_PINNED_BLOCK_H
#define PINSHIM_PINNED_BLOCK_H

#include "shim/gpu/context.h"
#include "util/cache.h"

#include <stdatomic.h>

/*
 * The program's addresses for which a block's pages have stood in. The kernel may hold those pages
 * for I/O that nothing can detect, so they never serve another buffer. All zeros if there are none.
 */
struct served_range {
    uintptr_t host;
    size_t size;
};

struct block {
    LIST_ENTRY(block) link;
    struct cache_entry idle;
    _Atomic(CUcontext) context; /* NULL once it has ended */
    uintptr_t host;
    CUdeviceptr device;
    size_t size;
    struct served_range served;
    struct alias_slab *alias_slab; /* or NULL; it is freed with the block */
};

/* Takes an idle block that wastes little, or else a new one. */
CUresult block_take_at_once(CUcontext context, size_t size, struct served_range served,
                            struct block **taken);
/* The same, but if memory is short it frees the idle blocks, which waits for the GPU. */
CUresult block_take(CUcontext context, size_t size, struct served_range served,
                    struct block **taken);
/* An idle block of at least that size, or NULL. */
struct block *block_take_idle(CUcontext context, size_t size);
/* The latest idle block that suits, or NULL. `suits` is called with the lock held. */
typedef bool block_suits_fn(const struct block *block, const void *data);
struct block *block_take_idle_if(block_suits_fn *suits, const void *data);
/* Keeps it for reuse. Makes no driver call. */
void block_give(struct block *block);

/* What the budget has left, and the use of it for something other than idle blocks. */
size_t block_budget_left(void);
void block_budget_charge(ptrdiff_t bytes);
bool block_is_within_budget(void);
/* Frees the idle blocks beyond the budget, and all of a context's unless that is NULL. May wait. */
void block_trim(CUcontext context);

/* What an allocation gets from a capture in progress, in the caller's mode; it is then invalid. */
CUresult block_probe_capture(CUcontext context);

/* The device address for a host or device address in any block; else 0. Takes no lock. */
CUdeviceptr block_device_address(uintptr_t address);

/* The context has taken its blocks along. NULL stands for every context. */
void block_context_ended(CUcontext context);

#endif
