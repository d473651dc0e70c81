#include "shim/pinned/block.h"

#include "os/lifecycle.h"
#include "os/lock.h"
#include "os/pages.h"
#include "report/report.h"
#include "shim/gpu/context_loan.h"
#include "shim/gpu/idle_work.h"
#include "shim/gpu/timeline.h"
#include "util/size.h"
#include "util/spanmap.h"

#include <stdlib.h>

#define BUDGET (160 * MIB)
/* Less, so that staging always finds room: it cannot free a block, which would wait for the GPU. */
#define IDLE_AND_UNUSED (130 * MIB)
enum {
    IDLE_BLOCKS = 16,
    /* An idle block goes once this many later ones have been used and given back. */
    PASSED_OVER = 256
};

NOT_INHERITED static struct {
    LIST_HEAD(, block) blocks;
    struct cache idle;
    size_t idle_bytes, unused_bytes;
    uint64_t given;
    atomic_size_t charged;
    atomic_bool trim_is_due, has_spliced;
    struct spanmap addresses;
} state;

static struct block *block_of(const struct cache_entry *entry)
{
    return entry ? CONTAINER_OF(entry, struct block, idle) : NULL;
}

static void unlist(struct block *block)
{
    LIST_REMOVE(block, link);
    spanmap_remove(&state.addresses, block->host);
    spanmap_remove(&state.addresses, block->device);
    report_pinned(-(ptrdiff_t)block->size);
}

static bool list(struct block *block)
{
    struct span host = {block->host, block->host + block->size, block->device, block};
    struct span device = {block->device, block->device + block->size, block->device, block};
    HOLD(LOCK_POOL);

    LIST_INSERT_HEAD(&state.blocks, block, link);
    report_pinned((ptrdiff_t)block->size);
    if (spanmap_insert(&state.addresses, host) &&
        (block->device == block->host || spanmap_insert(&state.addresses, device)))
        return true;
    unlist(block);
    return false;
}

void block_note_splice(void)
{
    state.has_spliced = true;
}

bool block_is_unsafe_to_alias(const struct block *block)
{
    return state.has_spliced && block->size <= MIB;
}

static void destroy(struct block *block)
{
    ENTER(scope, block->context);

    if (!block->was_aliased || !block_is_unsafe_to_alias(block))
        DRIVER_UNDO(MemFreeHost, (void *)block->host);
    free(block);
}

/* The context must be current. */
static CUresult create(CUcontext context, size_t size, struct block **created)
{
    struct block *block = malloc(sizeof *block);
    void *host = NULL;

    if (!block)
        return CUDA_ERROR_OUT_OF_MEMORY;
    CUresult result =
        DRIVER(MemHostAlloc, &host, size, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
    if (result) {
        free(block);
        return result;
    }
    *block = (struct block){.context = context, .host = (uintptr_t)host, .size = size};
    result = DRIVER(MemHostGetDevicePointer, &block->device, host, 0);
    if (!result && !list(block))
        result = CUDA_ERROR_OUT_OF_MEMORY;
    if (result) {
        destroy(block);
        return result;
    }
    report_count(COUNT_block_allocations, 1);
    *created = block;
    return CUDA_SUCCESS;
}

bool block_is_near_in_size(const struct block *block, size_t size)
{
    return block->size >= size && block->size <= size + size / 128 + 2 * page_size();
}

struct wanted {
    CUcontext context;
    size_t size;
    bool may_be_larger;
};

static bool fits(const struct block *block, const void *data)
{
    const struct wanted *wanted = data;

    return block->context == wanted->context && !block->was_aliased &&
           (wanted->may_be_larger ? block->size >= wanted->size
                                  : block_is_near_in_size(block, wanted->size));
}

struct block *block_take_idle_if(block_suits_fn *suits, const void *data)
{
    HOLD(LOCK_POOL);
    struct cache_entry *entry;

    LIST_FOREACH (entry, &state.idle, link)
        if (suits(block_of(entry), data))
            break;

    struct block *block = block_of(entry);
    if (block) {
        cache_remove(entry);
        state.idle_bytes -= block->size;
        report_count(COUNT_block_reuses, 1);
    }
    return block;
}

static struct block *find_idle(CUcontext context, uint64_t least_age)
{
    struct cache_entry *entry;

    LIST_FOREACH (entry, &state.idle, link)
        if ((!context || block_of(entry)->context == context) &&
            state.given - block_of(entry)->given >= least_age)
            break;
    return block_of(entry);
}

static void unlist_idle(struct block *block)
{
    cache_remove(&block->idle);
    state.idle_bytes -= block->size;
    unlist(block);
}

/* A context that is being ended takes its own along. */
static struct block *take_unwanted(CUcontext context, struct cache_limit limit,
                                   struct context_loan *loan)
{
    HOLD(LOCK_POOL);
    struct block *block = find_idle(context, context ? 0 : PASSED_OVER);

    block = block ? block : block_of(cache_excess(&state.idle, limit));
    if (!block || !context_borrow(loan, block->context))
        return NULL;
    unlist_idle(block);
    return block;
}

static bool free_unwanted(CUcontext context, struct cache_limit limit)
{
    for (bool any = false;; any = true) {
        LOAN(loan);
        struct block *block = take_unwanted(context, limit, &loan);
        if (!block)
            return any;
        destroy(block);
    }
}

CUresult block_take_at_once(CUcontext context, size_t size, struct block **taken)
{
    if ((*taken = block_take_idle_if(fits, &(struct wanted){context, size, false})))
        return CUDA_SUCCESS;

    ENTER(scope, context);
    return scope.failure ? scope.failure : create(context, size, taken);
}

CUresult block_take(CUcontext context, size_t size, struct block **taken)
{
    CUresult result = block_take_at_once(context, size, taken);

    if (result == CUDA_ERROR_OUT_OF_MEMORY && free_unwanted(NULL, (struct cache_limit){0}))
        result = block_take_at_once(context, size, taken);
    return result;
}

struct block *block_take_idle(CUcontext context, size_t size)
{
    return block_take_idle_if(fits, &(struct wanted){context, size, true});
}

void block_put_idle(struct block *block)
{
    if (!block->context) {
        free(block);
        return;
    }
    block->given = state.given++;
    cache_put(&state.idle, &block->idle, block->size);
    state.idle_bytes += block->size;
}

void block_give(struct block *block)
{
    HOLD(LOCK_POOL);
    block_put_idle(block);
}

void block_set_unused(struct block *block, size_t bytes)
{
    state.unused_bytes += bytes - block->unused;
    block->unused = bytes;
}

size_t block_budget_left(void)
{
    HOLD(LOCK_POOL);

    return BUDGET - min_size(state.idle_bytes + state.unused_bytes + state.charged, BUDGET);
}

void block_budget_charge(ptrdiff_t bytes)
{
    state.charged += (size_t)bytes;
}

/* Needs the lock. */
static size_t room_for_idle(void)
{
    size_t room = min_size(IDLE_AND_UNUSED, BUDGET - min_size(state.charged, BUDGET));

    return room - min_size(state.unused_bytes, room);
}

void block_trim(CUcontext context)
{
    lock_take(LOCK_POOL);
    struct cache_limit limit = {IDLE_BLOCKS, room_for_idle()};
    lock_drop(LOCK_POOL);
    free_unwanted(context, limit);
}

static void trim_now(void *unused, bool context_ended)
{
    (void)unused;
    state.trim_is_due = false;
    if (!context_ended)
        block_trim(NULL);
}

void block_trim_when_idle(void)
{
    lock_take(LOCK_POOL);
    bool is_over = state.idle_bytes > room_for_idle();
    lock_drop(LOCK_POOL);
    if (is_over && !atomic_exchange(&state.trim_is_due, true))
        idle_work_defer(NULL, trim_now, NULL);
}

CUresult block_probe_capture(CUcontext context)
{
    struct block *block = NULL;
    CUcontext popped;

    if (!timelines.captures)
        return CUDA_SUCCESS;

    bool pushed = context != context_current() && !DRIVER(CtxPushCurrent, context);
    CUresult result = create(context, 1, &block);
    if (pushed)
        DRIVER_UNDO(CtxPopCurrent, &popped);
    if (!result)
        block_give(block);
    return result >= CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED ? result : CUDA_SUCCESS;
}

CUdeviceptr block_device_address(uintptr_t address)
{
    struct span span;

    return spanmap_find(&state.addresses, address, &span) ? span.value + (address - span.start) : 0;
}

void block_context_ended(CUcontext context)
{
    HOLD(LOCK_POOL);

    for (struct block *block; (block = find_idle(context, 0)); free(block))
        unlist_idle(block);
    for (struct block *block = LIST_FIRST(&state.blocks), *next; block; block = next) {
        next = LIST_NEXT(block, link);
        if (!context || block->context == context) {
            unlist(block);
            block->context = NULL;
        }
    }
}
