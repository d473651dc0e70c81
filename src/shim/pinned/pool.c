#include "shim/pinned/pool.h"

#include "os/lifecycle.h"
#include "os/lock.h"
#include "os/pages.h"
#include "shim/pinned/alias_slab.h"
#include "util/spanmap.h"

#include <stdlib.h>

enum {
    SLAB_PAGES = 64,
    SMALL_PAGES = 16,
    SLABS_SEARCHED = 8
};

struct slab {
    LIST_ENTRY(slab) link;
    bool listed;
    struct block *block;
    size_t leases;
    uint32_t page_leases[SLAB_PAGES];
    uintptr_t stands_for[SLAB_PAGES]; /* the host page whose ranges share this one, or 0 */
};

NOT_INHERITED static struct {
    LIST_HEAD(, slab) with_room; /* the latest first */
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

static struct lease lease_of(struct block *block, uintptr_t host, size_t size)
{
    return (struct lease){block, NULL, host, block->device + (host - block->host), size};
}

static void set_listed(struct slab *slab, bool listed)
{
    if (slab->listed)
        LIST_REMOVE(slab, link);
    if (listed)
        LIST_INSERT_HEAD(&state.with_room, slab, link);
    slab->listed = listed;
}

static size_t page_index(const struct slab *slab, uintptr_t address)
{
    return (address - first_page(slab->block)) / page_size();
}

static void count_lease(const struct lease *lease, int change)
{
    struct slab *slab = lease->slab;

    slab->leases += (size_t)change;
    for (size_t i = page_index(slab, lease->host);
         i <= page_index(slab, lease->host + lease->size - 1); i++) {
        if ((slab->page_leases[i] += (uint32_t)change) || !slab->stands_for[i])
            continue;
        spanmap_remove(&state.shared_pages, slab->stands_for[i]);
        slab->stands_for[i] = 0;
    }
}

static void lease_in_slab(struct slab *slab, uintptr_t host, size_t size, struct lease *lease)
{
    *lease = lease_of(slab->block, host, size);
    lease->slab = slab;
    count_lease(lease, 1);
}

/* Ranges within one host page cannot overlap, so at the same offsets they fit one pinned page. */
static bool take_from_shared_page(CUcontext context, uintptr_t like, size_t size,
                                  struct lease *lease)
{
    struct span page;
    HOLD(LOCK_POOL);

    if (!spanmap_find(&state.shared_pages, like, &page) ||
        ((struct slab *)page.owner)->block->context != context)
        return false;
    lease_in_slab(page.owner, page.value + (like - page.start), size, lease);
    return true;
}

static void share_page(const struct lease *lease, uintptr_t like)
{
    struct span page = {page_down(like), page_down(like) + page_size(), page_down(lease->host),
                        lease->slab};
    struct span other;
    HOLD(LOCK_POOL);

    if (!spanmap_find(&state.shared_pages, like, &other) &&
        spanmap_insert(&state.shared_pages, page))
        lease->slab->stands_for[page_index(lease->slab, lease->host)] = page.start;
}

static uintptr_t find_room(const struct slab *slab, size_t offset, size_t size)
{
    size_t pages = page_up(offset + size) / page_size();

    for (size_t i = 0, run = 0; i < SLAB_PAGES; i++) {
        run = slab->page_leases[i] ? 0 : run + 1;
        if (run == pages)
            return first_page(slab->block) + (i + 1 - pages) * page_size() + offset;
    }
    return 0;
}

static bool take_from_slabs(CUcontext context, size_t offset, size_t size, struct lease *lease)
{
    size_t searched = 0;
    HOLD(LOCK_POOL);

    for (struct slab *slab = LIST_FIRST(&state.with_room), *next; slab; slab = next) {
        next = LIST_NEXT(slab, link);
        if (slab->block->context != context)
            continue;

        uintptr_t host = find_room(slab, offset, size);
        if (host) {
            lease_in_slab(slab, host, size, lease);
            return true;
        }
        /* It is listed again when it gives a lease back. */
        if (++searched > SLABS_SEARCHED)
            set_listed(slab, false);
    }
    return false;
}

static CUresult take_from_new_slab(CUcontext context, size_t offset, size_t size,
                                   struct lease *lease)
{
    struct slab *slab = calloc(1, sizeof *slab);
    CUresult result =
        slab ? block_take(context, bytes_for(SLAB_PAGES), (struct served_range){0}, &slab->block)
             : CUDA_ERROR_OUT_OF_MEMORY;

    if (result) {
        free(slab);
        return result;
    }

    HOLD(LOCK_POOL);
    set_listed(slab, true);
    lease_in_slab(slab, first_page(slab->block) + offset, size, lease);
    return CUDA_SUCCESS;
}

static CUresult take_whole_pages(CUcontext context, size_t size, uintptr_t like,
                                 enum lease_kind kind, struct lease *lease)
{
    struct served_range served = {like, kind == LEASE_EXCLUSIVE ? size : 0};
    size_t offset = like % page_size();
    size_t bytes = bytes_for(page_up(offset + size) / page_size());
    struct block *block;
    uintptr_t start = 0;
    CUresult result = kind == LEASE_EXCLUSIVE && bytes <= ALIAS_SLAB_MOST
                          ? alias_slab_take(context, page_up(offset + size), served, &block, &start)
                          : block_take(context, bytes, served, &block);

    if (!result)
        *lease = lease_of(block, (start ? start : first_page(block)) + offset, size);
    return result;
}

CUresult pool_take(CUcontext context, size_t size, uintptr_t like, enum lease_kind kind,
                   struct lease *lease)
{
    size_t offset = like % page_size();
    size_t pages = page_up(offset + size) / page_size();
    bool shareable = like && pages == 1;
    CUresult result = CUDA_SUCCESS;

    if (kind == LEASE_EXCLUSIVE || pages > SMALL_PAGES)
        return take_whole_pages(context, size, like, kind, lease);
    if (shareable && take_from_shared_page(context, like, size, lease))
        return CUDA_SUCCESS;
    if (!take_from_slabs(context, offset, size, lease))
        result = take_from_new_slab(context, offset, size, lease);
    if (!result && shareable)
        share_page(lease, like);
    return result;
}

bool pool_take_idle(CUcontext context, size_t size, struct lease *lease)
{
    struct block *block = block_take_idle(context, page_up(size) + page_size());

    if (block)
        *lease = lease_of(block, first_page(block),
                          page_down(block->host + block->size - first_page(block)));
    return block != NULL;
}

/* Returns whether it was the slab's last. */
static bool give_to_slab(const struct lease *lease)
{
    HOLD(LOCK_POOL);

    count_lease(lease, -1);
    set_listed(lease->slab, lease->slab->leases != 0);
    return !lease->slab->leases;
}

void pool_give(struct lease *lease)
{
    if (lease->block && lease->block->alias_slab) {
        alias_slab_give(lease->block, lease->host);
    } else if (lease->block && (!lease->slab || give_to_slab(lease))) {
        free(lease->slab);
        block_give(lease->block);
    }
    *lease = (struct lease){0};
}
