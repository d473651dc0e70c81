#include "shim/gpu/pool.h"

#include "os/pages.h"
#include "util/lock.h"
#include "util/report.h"
#include "util/size.h"
#include "util/spanmap.h"

#include <stdlib.h>

enum {
    SLAB_PAGES = 64,
    SMALL_PAGES = 16,
    SLABS_SEARCHED = 8,
    IDLE_BLOCKS = 4
};
#define IDLE_BYTES (160 * MIB)

struct block {
    struct link link;  /* among all blocks */
    struct link place; /* among the idle ones, or the slabs with room; the latest first */
    CUcontext context; /* NULL once it has ended */
    uintptr_t host;
    CUdeviceptr device;
    size_t size, leases;
    struct lease scratch;

    bool is_slab;
    uint32_t page_leases[SLAB_PAGES];
    uintptr_t stands_for[SLAB_PAGES]; /* the host page whose ranges share this one, or 0 */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct state {
    struct link *blocks, *idle, *slabs;
    struct spanmap addresses;
    struct spanmap shared_pages; /* from a host page to the slab page that stands for it */
} state;

/* The driver need not align a block, and an exclusive lease needs a page before it. */
static uintptr_t first_page(const struct block *block)
{
    return page_up(block->host + 1);
}

static size_t bytes_for(size_t pages)
{
    return (pages + 1) * page_size();
}

static void page_unshare(struct block *slab, size_t index)
{
    if (slab->stands_for[index])
        spanmap_remove(&state.shared_pages, slab->stands_for[index]);
    slab->stands_for[index] = 0;
}

static void block_unlist(struct block *block)
{
    for (size_t i = 0; i < SLAB_PAGES; i++)
        page_unshare(block, i);
    link_remove(&block->link);
    link_remove(&block->place);
    spanmap_remove(&state.addresses, block->host);
    spanmap_remove(&state.addresses, block->device);
}

static void block_free(struct block *block)
{
    struct visit visit;

    /* Tried twice, since nobody else will ever free it. */
    context_enter(block->context, &visit);
    if (DRIVER(MemFreeHost, (void *)block->host))
        DRIVER(MemFreeHost, (void *)block->host);
    context_leave(&visit);
    free(block);
}

static bool block_list(struct block *block)
{
    struct span host = {block->host, block->host + block->size, block->device, block};
    struct span device = {block->device, block->device + block->size, block->device, block};

    pthread_mutex_lock(&lock);
    bool listed = spanmap_insert(&state.addresses, host) &&
                  (block->device == block->host || spanmap_insert(&state.addresses, device));
    if (listed)
        link_insert(&state.blocks, &block->link);
    else
        block_unlist(block);
    pthread_mutex_unlock(&lock);
    return listed;
}

/* The context must be current. */
static CUresult block_create(CUcontext context, size_t size, struct block **created)
{
    struct block *block = calloc(1, sizeof *block);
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
    if (!result && !block_list(block))
        result = CUDA_ERROR_OUT_OF_MEMORY;
    if (result) {
        block_free(block);
        return result;
    }
    report_count(COUNT_block_allocations, 1);
    *created = block;
    return CUDA_SUCCESS;
}

/* Frees idle blocks: all of one context's, or if that is NULL, those beyond the limits. */
static void evict(CUcontext context, size_t most_blocks)
{
    struct link *doomed = NULL;
    struct block *block;
    size_t count = 0;
    size_t bytes = 0;

    pthread_mutex_lock(&lock);
    FOR_EACH (block, state.idle, place) {
        if (block->context != context && count < most_blocks && bytes + block->size <= IDLE_BYTES) {
            count++;
            bytes += block->size;
            continue;
        }
        block_unlist(block);
        link_insert(&doomed, &block->link);
    }
    pthread_mutex_unlock(&lock);
    FOR_EACH (block, doomed, link)
        block_free(block);
}

/* Takes an idle block that wastes little, or else a new one. */
static CUresult block_take(CUcontext context, size_t size, struct block **taken)
{
    struct block *block;
    struct visit visit;

    pthread_mutex_lock(&lock);
    bool any_idle = state.idle != NULL;
    FOR_EACH (block, state.idle, place)
        if (block->context == context && block->size >= size &&
            block->size - size <= size / 128 + 2 * page_size())
            break;
    if (block)
        link_remove(&block->place);
    pthread_mutex_unlock(&lock);
    if (block) {
        report_count(COUNT_block_reuses, 1);
        *taken = block;
        return CUDA_SUCCESS;
    }

    CUresult result = context_enter(context, &visit);
    if (!result)
        result = block_create(context, size, taken);
    if (result == CUDA_ERROR_OUT_OF_MEMORY && any_idle) {
        evict(NULL, 0);
        result = block_create(context, size, taken);
    }
    context_leave(&visit);
    return result;
}

static size_t page_index(const struct block *slab, uintptr_t address)
{
    return (address - first_page(slab)) / page_size();
}

static void count_pages(const struct lease *lease, int change)
{
    struct block *slab = lease->block;

    for (size_t i = page_index(slab, lease->host);
         i <= page_index(slab, lease->host + lease->size - 1); i++)
        if (!(slab->page_leases[i] += (uint32_t)change))
            page_unshare(slab, i);
}

static void lease_at(struct block *block, uintptr_t host, size_t size, struct lease *lease)
{
    *lease = (struct lease){block, host, block->device + (host - block->host), size};
    block->leases++;
    if (block->is_slab)
        count_pages(lease, 1);
}

/* Ranges within one host page cannot overlap, so at the same offsets they fit one pinned page. */
static bool take_from_shared_page(CUcontext context, uintptr_t like, size_t size,
                                  struct lease *lease)
{
    struct span page;

    pthread_mutex_lock(&lock);
    bool found = spanmap_find(&state.shared_pages, like, &page) &&
                 ((struct block *)page.owner)->context == context;
    if (found)
        lease_at(page.owner, page.value + (like - page.start), size, lease);
    pthread_mutex_unlock(&lock);
    return found;
}

static void share_page(const struct lease *lease, uintptr_t like)
{
    struct span page = {page_down(like), page_down(like) + page_size(), page_down(lease->host),
                        lease->block};
    struct span other;

    pthread_mutex_lock(&lock);
    if (!spanmap_find(&state.shared_pages, like, &other) &&
        spanmap_insert(&state.shared_pages, page))
        lease->block->stands_for[page_index(lease->block, lease->host)] = page.start;
    pthread_mutex_unlock(&lock);
}

static uintptr_t slab_find(const struct block *slab, size_t offset, size_t size)
{
    size_t pages = page_up(offset + size) / page_size();

    for (size_t i = 0, run = 0; i < SLAB_PAGES; i++) {
        run = slab->page_leases[i] ? 0 : run + 1;
        if (run == pages)
            return first_page(slab) + (i + 1 - pages) * page_size() + offset;
    }
    return 0;
}

static bool take_from_slabs(CUcontext context, size_t offset, size_t size, struct lease *lease)
{
    struct block *slab;
    size_t searched = 0;
    uintptr_t host = 0;

    pthread_mutex_lock(&lock);
    FOR_EACH (slab, state.slabs, place) {
        if (slab->context != context)
            continue;
        if ((host = slab_find(slab, offset, size)))
            break;
        /* It is listed again when it gives a lease back. */
        if (++searched > SLABS_SEARCHED)
            link_remove(&slab->place);
    }
    if (host)
        lease_at(slab, host, size, lease);
    pthread_mutex_unlock(&lock);
    return host != 0;
}

static CUresult take_pages(CUcontext context, size_t size, size_t offset, enum lease_kind kind,
                           struct lease *lease)
{
    size_t pages = page_up(offset + size) / page_size();
    bool small = kind == LEASE_ANY && pages <= SMALL_PAGES;
    struct block *block = NULL;

    if (small && take_from_slabs(context, offset, size, lease))
        return CUDA_SUCCESS;

    CUresult result = block_take(context, bytes_for(small ? SLAB_PAGES : pages), &block);
    if (result)
        return result;
    pthread_mutex_lock(&lock);
    block->is_slab = small;
    if (small)
        link_insert(&state.slabs, &block->place);
    lease_at(block, first_page(block) + offset, size, lease);
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}

CUresult pool_take(CUcontext context, size_t size, uintptr_t like, enum lease_kind kind,
                   struct lease *lease)
{
    size_t offset = like % page_size();
    bool shareable = like && kind == LEASE_ANY && offset + size <= page_size();

    if (shareable && take_from_shared_page(context, like, size, lease))
        return CUDA_SUCCESS;

    CUresult result = take_pages(context, size, offset, kind, lease);
    if (!result && shareable)
        share_page(lease, like);
    return result;
}

void pool_give(struct lease *lease)
{
    struct block *block = lease->block;

    if (!block)
        return;
    pthread_mutex_lock(&lock);
    if (block->is_slab)
        count_pages(lease, -1);
    bool unused = --block->leases == 0;
    bool ended = !block->context;
    if (!ended) {
        link_remove(&block->place);
        link_insert(unused ? &state.idle : &state.slabs, &block->place);
    }
    pthread_mutex_unlock(&lock);

    if (unused && ended)
        free(block);
    else if (unused)
        evict(NULL, IDLE_BLOCKS);
    *lease = (struct lease){0};
}

bool pool_lease_is_in(const struct lease *lease, CUcontext context)
{
    return lease->block && lease->block->context == context;
}

CUresult pool_scratch(CUcontext context, struct lease *lease)
{
    struct block *block;

    /* Its block is kept at the front, where this finds it at once. */
    pthread_mutex_lock(&lock);
    FOR_EACH (block, state.blocks, link)
        if (block->context == context && block->scratch.block)
            break;
    if (block) {
        *lease = block->scratch;
        link_remove(&block->link);
        link_insert(&state.blocks, &block->link);
    }
    pthread_mutex_unlock(&lock);
    if (block)
        return CUDA_SUCCESS;

    CUresult result = pool_take(context, 2, 0, LEASE_ANY, lease);
    if (!result) {
        pthread_mutex_lock(&lock);
        lease->block->scratch = *lease;
        pthread_mutex_unlock(&lock);
    }
    return result;
}

CUresult pool_probe_capture(CUcontext context)
{
    struct block *block = NULL;
    CUcontext popped;
    bool pushed = context != context_current() && !DRIVER(CtxPushCurrent, context);
    CUresult result = block_create(context, 1, &block);

    if (pushed)
        DRIVER(CtxPopCurrent, &popped);
    if (result)
        return result;

    /* Freeing it now would wait for the GPU. */
    pthread_mutex_lock(&lock);
    link_insert(&state.idle, &block->place);
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}

CUresult pool_await_gpu(CUcontext context)
{
    struct block *block = NULL;
    struct visit visit;
    CUresult result = context_enter(context, &visit);

    if (!result)
        result = block_create(context, 1, &block);
    context_leave(&visit);
    if (result)
        return result;
    pthread_mutex_lock(&lock);
    block_unlist(block);
    pthread_mutex_unlock(&lock);
    block_free(block);
    return CUDA_SUCCESS;
}

CUdeviceptr pool_device_address(uintptr_t address)
{
    struct span span;

    return spanmap_find(&state.addresses, address, &span) ? span.value + (address - span.start) : 0;
}

void pool_trim(CUcontext context)
{
    evict(context, SIZE_MAX);
}

void pool_forget(CUcontext context)
{
    struct block *block;

    pthread_mutex_lock(&lock);
    FOR_EACH (block, state.blocks, link) {
        if (context && block->context != context)
            continue;
        block_unlist(block);
        block->context = NULL;
        if (block->leases == (block->scratch.block ? 1U : 0U))
            free(block);
        else if (block->scratch.block)
            block->leases--;
    }
    pthread_mutex_unlock(&lock);
}

void pool_forked(void)
{
    lock_reset(&lock);
    ABANDON(state);
}
