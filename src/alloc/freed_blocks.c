#include "alloc/freed_blocks.h"

#include "alloc/driver_memory.h"
#include "alloc/next.h"
#include "os/lifecycle.h"
#include "os/lock.h"
#include "util/basics.h"
#include "util/cache.h"
#include "util/size.h"

struct freed_block {
    struct cache_entry entry;
    struct block block;
};

static const struct cache_limit usual_limit = {.entries = 16, .bytes = 64 * MIB};

static NOT_INHERITED struct cache cache;
static NOT_INHERITED bool excess_is_claimed;

static struct block unwrap(struct cache_entry *entry)
{
    struct freed_block *freed = CONTAINER_OF(entry, struct freed_block, entry);
    struct block block = freed->block;

    next()->free(freed);
    return block;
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
    struct cache_entry *entry = cache_take(&cache, fits, &shape);
    lock_drop(LOCK_ALLOCATIONS);
    if (entry)
        *block = unwrap(entry);
    return entry != NULL;
}

bool freed_blocks_put(const struct block *block)
{
    /* Without even this much memory the block stays allocated; free() cannot fail or wait. */
    struct freed_block *freed = next()->malloc(sizeof *freed);
    if (!freed)
        return false;
    freed->block = *block;

    HOLD(LOCK_ALLOCATIONS);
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
    lock_take(LOCK_ALLOCATIONS);
    struct cache_entry *entry = cache_excess(&cache, limit);
    if (entry)
        cache_remove(entry);
    else
        excess_is_claimed = false;
    lock_drop(LOCK_ALLOCATIONS);

    if (entry)
        driver_memory_free(unwrap(entry).base);
    return entry != NULL;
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
