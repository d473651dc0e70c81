#include "alloc/freed_blocks.h"

#include "alloc/driver_memory.h"
#include "alloc/next.h"
#include "os/basics.h"
#include "os/lifecycle.h"
#include "os/lock.h"
#include "util/cache.h"
#include "util/size.h"

struct freed_block {
    struct cache_entry entry;
    struct block block;
};

static const struct cache_limit usual_limit = {.entries = 16, .bytes = 64 * MIB};

static NOT_INHERITED struct cache cache;
static NOT_INHERITED bool excess_is_claimed;

/* Drops the lock, since the next allocator's free may come back by way of munmap. */
static bool unwrap_and_unlock(struct cache_entry *entry, struct block *block)
{
    struct freed_block *freed = entry ? CONTAINER_OF(entry, struct freed_block, entry) : NULL;

    if (freed)
        *block = freed->block;
    lock_drop(LOCK_ALLOCATIONS);
    next()->free(freed);
    return entry != NULL;
}

static bool fits(const struct cache_entry *entry, const void *wanted)
{
    const struct block *block = &CONTAINER_OF(entry, const struct freed_block, entry)->block;
    const struct block_shape *shape = wanted;

    return block->length == shape->length && (uintptr_t)block->start % shape->alignment == 0;
}

bool freed_blocks_take(struct block_shape shape, struct block *block)
{
    lock_take(LOCK_ALLOCATIONS);
    return unwrap_and_unlock(cache_take(&cache, fits, &shape), block);
}

bool freed_blocks_put(const struct block *block)
{
    /* Without even this much memory the block stays allocated; free() cannot fail or wait. */
    struct freed_block *freed = next()->malloc(sizeof *freed);
    if (!freed)
        return false;

    HOLD(LOCK_ALLOCATIONS);
    freed->block = *block;
    cache_put(&cache, &freed->entry, block->length);
    if (excess_is_claimed || !cache_excess(&cache, usual_limit))
        return false;
    excess_is_claimed = true;
    return true;
}

void freed_blocks_leave_excess(void)
{
    HOLD(LOCK_ALLOCATIONS);
    excess_is_claimed = false;
}

static bool release_one_beyond(struct cache_limit limit)
{
    struct block block;

    lock_take(LOCK_ALLOCATIONS);
    struct cache_entry *entry = cache_excess(&cache, limit);
    if (entry)
        cache_remove(entry);
    else
        excess_is_claimed = false;
    if (!unwrap_and_unlock(entry, &block))
        return false;
    driver_memory_free(&block);
    return true;
}

void freed_blocks_release_excess(void)
{
    while (release_one_beyond(usual_limit))
        continue;
}

bool freed_blocks_release_all(void)
{
    bool any = false;

    while (release_one_beyond((struct cache_limit){0}))
        any = true;
    return any;
}
