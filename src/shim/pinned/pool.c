#include "shim/pinned/pool.h"

#include "os/lifecycle.h"
#include "os/lock.h"
#include "os/pages.h"
#include "util/spanmap.h"

#include <stdlib.h>

/*
 * A slab is a block with room for more than the range that it was taken for. Drivers cut blocks of
 * up to half this size from shared ones, where an overrun would not fault.
 */
#define SMALLEST_SLAB (2 * MIB)
#define LARGEST_SLAB (32 * MIB)
/* Counted whole, since each can be left with one live byte. Later ranges get exact blocks. */
#define ALL_SLABS (96 * MIB)

struct kept_lease {
    struct block *block;
    CUdeviceptr key;
};

/* A span's value is the sum of these, and its owner is its block. Each is a user of the block. */
enum {
    LIVE = 1,
    KEPT_ONCE = 2
};

NOT_INHERITED static struct {
    LIST_HEAD(, block) in_use;
    struct spanmap by_device; /* every lease that is live or kept */
    size_t slab_bytes, keeps;
} state;

/* The driver need not align a block. */
static uintptr_t first_page(const struct block *block)
{
    return page_up(block->host + 1);
}

static size_t window_size(const struct block *block)
{
    return page_down(block->host + block->size) - first_page(block);
}

static size_t exact_size(const struct lease_request *request)
{
    return page_up(request->host + request->size) - page_down(request->host) + page_size();
}

static struct lease lease_at(struct block *block, size_t offset, size_t size)
{
    uintptr_t host = first_page(block) + offset;

    return (struct lease){
        .block = block, .host = host, .device = block->device + (host - block->host), .size = size};
}

static CUdeviceptr device_for(struct block *block, uintptr_t host)
{
    return lease_at(block, host - block->window, 0).device;
}

/* The page before the window counts: a kernel that indexes backwards meets no fault there. */
static bool has_room_for(const struct block *block, const struct lease_request *request)
{
    return block->context == request->context && block->window &&
           request->host + (first_page(block) - block->host) >= block->window &&
           request->host + request->size <= block->window + window_size(block);
}

static bool covers(const struct block *block, const struct lease_request *request)
{
    return request->host >= block->window && has_room_for(block, request);
}

bool pool_is_leased(CUdeviceptr device, size_t size)
{
    return size && spanmap_overlap(&state.by_device, device, device + size, &(struct span){0});
}

/* Needs the lock. The pages round a single range count as its own. */
static void account(struct block *block, int users, ptrdiff_t live_bytes)
{
    ptrdiff_t slab_size = block->is_slab ? (ptrdiff_t)block->size : 0;

    if (!block->users) {
        LIST_INSERT_HEAD(&state.in_use, block, use_link);
        state.slab_bytes += (size_t)slab_size;
    }
    block->users += (unsigned)users;
    block->live_bytes += (size_t)live_bytes;

    size_t unused = block->size - block->live_bytes;
    block_set_unused(block, block->users && unused > 3 * page_size() ? unused : 0);
    if (!block->users) {
        LIST_REMOVE(block, use_link);
        state.slab_bytes -= (size_t)slab_size;
        block_put_idle(block);
    }
}

/* One with a neighbour's lease comes first. A small range must not keep a large block pinned. */
static struct block *find_in_use(const struct lease_request *request, bool is_run)
{
    struct block *block, *found = NULL;

    LIST_FOREACH (block, &state.in_use, use_link) {
        if (!covers(block, request))
            continue;
        CUdeviceptr device = device_for(block, request->host);
        if (!is_run && pool_is_leased(device, request->size))
            continue;
        if (pool_is_leased(device - 1, 1) || pool_is_leased(device + request->size, 1))
            return block;
        if (block->is_slab || block_is_near_in_size(block, exact_size(request)))
            found = block;
    }
    return found;
}

/* Needs the lock. */
static size_t size_to_take(const struct lease_request *request)
{
    size_t exact = exact_size(request);
    size_t slab = SMALLEST_SLAB;

    while (request->is_brief && slab < min_size(exact, LARGEST_SLAB))
        slab *= 2;
    return exact <= (request->is_brief ? slab : slab / 2) && state.slab_bytes + slab <= ALL_SLABS
               ? slab
               : exact;
}

/* A slab's room lies on both sides of its first range, or on the side that no other block has. */
static uintptr_t place_window(const struct block *block, const struct lease_request *request)
{
    uintptr_t highest = page_down(request->host);
    uintptr_t end = page_up(request->host + request->size);
    size_t room = min_size(window_size(block) - (end - highest), highest - page_size());
    struct lease_request edge = {request->context, highest - 1, 1, false};

    if (room && find_in_use(&edge, true))
        return highest;
    edge.host = end;
    return highest - (room && find_in_use(&edge, true) ? room : page_down(room / 2));
}

struct wanted {
    const struct lease_request *request;
    size_t size;
};

static bool has_served(const struct block *block, const void *data)
{
    const struct wanted *wanted = data;

    return covers(block, wanted->request) &&
           (block->size <= wanted->size || block_is_near_in_size(block, wanted->size));
}

/* A lease can outlive its context, whose addresses the driver then gives out again. */
static void unindex_ended(const struct block *block)
{
    struct span span;

    while (spanmap_overlap(&state.by_device, block->device, block->device + block->size, &span))
        spanmap_remove(&state.by_device, span.start);
}

static CUresult open_block(const struct lease_request *request, bool is_run, struct block **opened)
{
    struct wanted wanted = {request, 0};
    struct block *taken = NULL;

    lock_take(LOCK_POOL);
    if ((*opened = find_in_use(request, is_run)))
        account(*opened, 1, 0);
    wanted.size = size_to_take(request);
    lock_drop(LOCK_POOL);
    if (*opened)
        return CUDA_SUCCESS;

    taken = block_take_idle_if(has_served, &wanted);
    CUresult result = taken ? CUDA_SUCCESS : block_take(request->context, wanted.size, &taken);
    if (result)
        return result;

    HOLD(LOCK_POOL);
    /* Two threads that gather one run must end up with one block. */
    if ((*opened = find_in_use(request, is_run))) {
        block_put_idle(taken);
    } else {
        if (!taken->was_aliased)
            taken->window = place_window(taken, request);
        taken->is_slab = !block_is_near_in_size(taken, exact_size(request));
        unindex_ended(taken);
        *opened = taken;
    }
    account(*opened, 1, 0);
    return CUDA_SUCCESS;
}

CUresult pool_open_block(struct lease_request run, struct block **block)
{
    return open_block(&run, true, block);
}

CUdeviceptr pool_shift(struct block *block)
{
    return device_for(block, block->window) - block->window;
}

struct block *pool_open_shifted(struct lease_request request, CUdeviceptr shift)
{
    struct block *block;
    HOLD(LOCK_POOL);

    LIST_FOREACH (block, &state.in_use, use_link) {
        if (has_room_for(block, &request) && pool_shift(block) == shift) {
            account(block, 1, 0);
            break;
        }
    }
    return block;
}

void pool_close_block(struct block *block)
{
    HOLD(LOCK_POOL);
    account(block, -1, 0);
}

static void begin_lease(struct block *block, const struct lease_request *request,
                        struct lease *lease)
{
    *lease = lease_at(block, request->host - block->window, request->size);
    lease->key = lease->device;
    account(block, 1, (ptrdiff_t)request->size);
}

static bool lease_from(struct block *block, const struct lease_request *request,
                       struct lease *lease)
{
    CUdeviceptr device = device_for(block, request->host);
    HOLD(LOCK_POOL);

    if (!has_room_for(block, request) || pool_is_leased(device, request->size) ||
        !spanmap_insert(&state.by_device,
                        (struct span){device, device + request->size, LIVE, block}))
        return false;
    begin_lease(block, request, lease);
    return true;
}

static bool find_kept(const struct lease_request *request, struct span *span)
{
    struct block *block;

    LIST_FOREACH (block, &state.in_use, use_link) {
        CUdeviceptr device = device_for(block, request->host);
        if (has_room_for(block, request) && spanmap_find(&state.by_device, device, span) &&
            span->start == device && span->end == device + request->size &&
            span->value >= KEPT_ONCE)
            return true;
    }
    return false;
}

static bool take_kept(const struct lease_request *request, struct lease *lease)
{
    struct span span;
    HOLD(LOCK_POOL);

    if (!state.keeps || !find_kept(request, &span) || (span.value & LIVE))
        return false;
    spanmap_set_value(&state.by_device, span.start, span.value + LIVE);
    begin_lease(span.owner, request, lease);
    return true;
}

CUresult pool_lease(struct lease_request request, struct block *block, struct lease *lease)
{
    struct block *opened = NULL;

    if (!block && take_kept(&request, lease))
        return CUDA_SUCCESS;

    CUresult result = block ? CUDA_SUCCESS : open_block(&request, false, &opened);
    if (!result && !lease_from(block ? block : opened, &request, lease))
        result = CUDA_ERROR_OUT_OF_MEMORY;
    if (opened)
        pool_close_block(opened);
    return result;
}

CUresult pool_take_plain(CUcontext context, size_t size, struct lease *lease)
{
    struct block *block;
    CUresult result = block_take(context, page_up(size) + page_size(), &block);

    if (!result)
        *lease = lease_at(block, 0, size);
    return result;
}

bool pool_take_idle(CUcontext context, size_t size, struct lease *lease)
{
    struct block *block = block_take_idle(context, page_up(size) + page_size());

    if (block)
        *lease = lease_at(block, 0, window_size(block));
    return block != NULL;
}

/* Needs the lock. `use` is LIVE or KEPT_ONCE. */
static void end_use(struct block *block, CUdeviceptr key, uintptr_t use)
{
    struct span span;
    bool is_indexed = spanmap_find(&state.by_device, key, &span) && span.owner == block;

    if (is_indexed && span.value == use)
        spanmap_remove(&state.by_device, key);
    else if (is_indexed)
        spanmap_set_value(&state.by_device, key, span.value - use);
    account(block, -1, is_indexed && use == LIVE ? -(ptrdiff_t)(span.end - key) : 0);
}

void pool_give(struct lease *lease)
{
    HOLD(LOCK_POOL);

    if (lease->key)
        end_use(lease->block, lease->key, LIVE);
    else if (lease->block)
        block_put_idle(lease->block);
    *lease = (struct lease){0};
}

struct kept_lease *lease_keep(uintptr_t address)
{
    CUdeviceptr device = block_device_address(address);
    struct kept_lease *kept = device ? malloc(sizeof *kept) : NULL;
    struct span span;

    if (!kept)
        return NULL;
    HOLD(LOCK_POOL);
    if (!spanmap_find(&state.by_device, device, &span)) {
        free(kept);
        return NULL;
    }
    *kept = (struct kept_lease){span.owner, span.start};
    spanmap_set_value(&state.by_device, span.start, span.value + KEPT_ONCE);
    account(kept->block, 1, 0);
    state.keeps++;
    return kept;
}

void lease_let_go(struct kept_lease *kept)
{
    if (!kept)
        return;
    HOLD(LOCK_POOL);
    end_use(kept->block, kept->key, KEPT_ONCE);
    state.keeps--;
    free(kept);
}

bool lease_is_kept_for(struct lease_request request)
{
    HOLD(LOCK_POOL);
    return state.keeps && find_kept(&request, &(struct span){0});
}
