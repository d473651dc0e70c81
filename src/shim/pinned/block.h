/*
 * Blocks of pinned memory from the driver, and the one budget for all of it that backs no range:
 * idle blocks, the unused parts of the others, and staging. LOCK_POOL guards them.
 */
#ifndef PINSHIM_PINNED_BLOCK_H
#define PINSHIM_PINNED_BLOCK_H

#include "shim/gpu/context.h"
#include "util/cache.h"

#include <stdatomic.h>

struct block {
    LIST_ENTRY(block) link;
    struct cache_entry idle;
    _Atomic(CUcontext) context; /* NULL once it has ended */
    uintptr_t host;
    CUdeviceptr device;
    size_t size;
    size_t unused;  /* the bytes that back no range, while others do */
    uint64_t given; /* how many blocks had become idle before it */

    /* The rest is the pool's. */
    uintptr_t window; /* the program's address for which its first page stands, or 0 */
    /*
     * Then it keeps its window for good. Linux may still use its pages for I/O that nothing shows,
     * such as vmsplice, and would send another buffer's bytes.
     */
    atomic_bool was_aliased;
    bool is_slab;
    unsigned users;
    size_t live_bytes;
    LIST_ENTRY(block) use_link;
};

/*
 * A driver cuts small blocks from shared ones, and gives their pages out again while a pipe has
 * them. So once the program has called vmsplice, no more are aliased, and none that was is freed.
 */
void block_note_splice(void);
bool block_is_unsafe_to_alias(const struct block *block);
/* Whether it has `size` bytes, and wastes little. */
bool block_is_near_in_size(const struct block *block, size_t size);
/* Takes an idle block that was never aliased and is near in size, or else a new one. */
CUresult block_take_at_once(CUcontext context, size_t size, struct block **taken);
/* The same, but if memory is short it frees the idle blocks, which waits for the GPU. */
CUresult block_take(CUcontext context, size_t size, struct block **taken);
/* An idle block of at least that size, or NULL. */
struct block *block_take_idle(CUcontext context, size_t size);
/* The latest idle block that suits, or NULL. `suits` is called with the lock held. */
typedef bool block_suits_fn(const struct block *block, const void *data);
struct block *block_take_idle_if(block_suits_fn *suits, const void *data);
/* Keeps it for reuse. Makes no driver call. */
void block_give(struct block *block);
/* These two need the lock. */
void block_put_idle(struct block *block);
void block_set_unused(struct block *block, size_t bytes);

/* What the budget has left, and the use of it for staging. */
size_t block_budget_left(void);
void block_budget_charge(ptrdiff_t bytes);
/* Frees the idle blocks beyond the budget, and all of a context's unless that is NULL. May wait. */
void block_trim(CUcontext context);
/* If the budget is exceeded, trims now or once the GPU is idle. Hold no lock. */
void block_trim_when_idle(void);

/* What an allocation gets from a capture in progress, in the caller's mode; it is then invalid. */
CUresult block_probe_capture(CUcontext context);

/* The device address for a host or device address in any block; else 0. Takes no lock. */
CUdeviceptr block_device_address(uintptr_t address);

/* The context has taken its blocks along. NULL stands for every context. */
void block_context_ended(CUcontext context);

#endif
