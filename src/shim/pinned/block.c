#include "shim/pinned/block.h"

#include "os/lifecycle.h"
#include "os/lock.h"
#include "os/pages.h"
#include "report/report.h"
#include "shim/gpu/context_loan.h"
#include "shim/gpu/timeline.h"
#include "util/size.h"
#include "util/spanmap.h"

#include <stdlib.h>

#define BUDGET (160 * MIB)
/* Less, so that staging always finds room: it cannot free a block, which would wait for the GPU. */
#define IDLE_BYTES (130 * MIB)
enum {
    IDLE_BLOCKS = 16
};

NOT_INHERITED static struct {
    LIST_HEAD(, block) blocks;
    struct cache idle;
    size_t idle_bytes;
    atomic_size_t charged;
    struct spanmap addresses;
} state;

static struct block *block_of(const struct cache_entry *entry)
{
    return entry ? CONTAINER_OF(entry, struct block, idle) : NULL;
}

static void free_record(struct block *block)
{
    free(block->alias_slab);
    free(block);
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

static void destroy(struct block *block)
{
    ENTER(scope, block->context);

    DRIVER_UNDO(MemFreeHost, (void *)block->host);
    free_record(block);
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

struct wanted {
    CUcontext context;
    size_t least, most;
    struct served_range served;
};

static bool fits(const struct block *block, const void *data)
{
    const struct wanted *wanted = data;

    return block->context == wanted->context && block->size >= wanted->least &&
           block->size <= wanted->most &&
           (!block->served.size || (block->served.host == wanted->served.host &&
                                    block->served.size == wanted->served.size));
}

struct test {
    block_suits_fn *suits;
    const void *data;
};

static bool passes(const struct cache_entry *entry, const void *data)
{
    const struct test *test = data;

    return test->suits(block_of(entry), test->data);
}

struct block *block_take_idle_if(block_suits_fn *suits, const void *data)
{
    HOLD(LOCK_POOL);
    struct block *block = block_of(cache_take(&state.idle, passes, &(struct test){suits, data}));

    if (block) {
        state.idle_bytes -= block->size;
        report_count(COUNT_block_reuses, 1);
    }
    return block;
}

static struct block *find_idle(CUcontext context)
{
    struct cache_entry *entry;

    LIST_FOREACH (entry, &state.idle, link)
        if (!context || block_of(entry)->context == context)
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
    struct block *block = context ? find_idle(context) : NULL;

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

CUresult block_take_at_once(CUcontext context, size_t size, struct served_range served,
                            struct block **taken)
{
    CUresult result = CUDA_SUCCESS;

    *taken = block_take_idle_if(
        fits, &(struct wanted){context, size, size + size / 128 + 2 * page_size(), served});
    if (!*taken) {
        ENTER(scope, context);
        result = scope.failure ? scope.failure : create(context, size, taken);
    }
    if (!result)
        (*taken)->served = served;
    return result;
}

CUresult block_take(CUcontext context, size_t size, struct served_range served,
                    struct block **taken)
{
    CUresult result = block_take_at_once(context, size, served, taken);

    if (result == CUDA_ERROR_OUT_OF_MEMORY && free_unwanted(NULL, (struct cache_limit){0}))
        result = block_take_at_once(context, size, served, taken);
    return result;
}

struct block *block_take_idle(CUcontext context, size_t size)
{
    return block_take_idle_if(
        fits, &(struct wanted){.context = context, .least = size, .most = SIZE_MAX});
}

void block_give(struct block *block)
{
    HOLD(LOCK_POOL);

    if (!block->context) {
        free_record(block);
        return;
    }
    cache_put(&state.idle, &block->idle, block->size);
    state.idle_bytes += block->size;
}

size_t block_budget_left(void)
{
    HOLD(LOCK_POOL);

    return BUDGET - min_size(state.idle_bytes + state.charged, BUDGET);
}

void block_budget_charge(ptrdiff_t bytes)
{
    state.charged += (size_t)bytes;
}

bool block_is_within_budget(void)
{
    HOLD(LOCK_POOL);

    return state.idle_bytes <= IDLE_BYTES;
}

void block_trim(CUcontext context)
{
    size_t room = BUDGET - min_size(state.charged, BUDGET);

    free_unwanted(context, (struct cache_limit){IDLE_BLOCKS, min_size(IDLE_BYTES, room)});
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

    for (struct block *block; (block = find_idle(context)); free_record(block))
        unlist_idle(block);
    for (struct block *block = LIST_FIRST(&state.blocks), *next; block; block = next) {
        next = LIST_NEXT(block, link);
        if (!context || block->context == context) {
            unlist(block);
            block->context = NULL;
        }
    }
}
