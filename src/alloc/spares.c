#include "alloc/spares.h"

#include <stdint.h>

#include "alloc/lock.h"
#include "alloc/next.h"

enum {
    MAX_SPARES = 16,
    MAX_SPARE_BYTES = 64 << 20,
};

struct spare {
    struct block block;
    struct spare *older;
};

static struct spare *newest;
static size_t count, bytes;
static bool excess_claimed;

static struct block unlink_spare(struct spare **link)
{
    struct spare *spare = *link;
    struct block block = spare->block;
    *link = spare->older;
    count--;
    bytes -= block.length;
    next()->free(spare);
    return block;
}

static bool fits(const struct block *block, size_t alignment, size_t length)
{
    return block->length == length && (uintptr_t)block->start % alignment == 0;
}

bool spares_take(struct block *block, size_t alignment, size_t length)
{
    lock_take();
    struct spare **link = &newest;
    while (*link && !fits(&(*link)->block, alignment, length))
        link = &(*link)->older;
    bool found = *link != NULL;
    if (found)
        *block = unlink_spare(link);
    lock_drop();
    return found;
}

void spares_put(const struct block *block)
{
    /* Without even this much memory the block stays allocated; free() cannot fail or wait. */
    struct spare *spare = next()->malloc(sizeof *spare);
    if (!spare)
        return;
    lock_take();
    *spare = (struct spare){*block, newest};
    newest = spare;
    count++;
    bytes += block->length;
    lock_drop();
}

static bool has_excess(void)
{
    return count > MAX_SPARES || bytes > MAX_SPARE_BYTES;
}

/* Called with the lock held, and drops it meanwhile. */
static void release_oldest(void)
{
    struct spare **link = &newest;
    while ((*link)->older)
        link = &(*link)->older;
    struct block block = unlink_spare(link);
    lock_drop();
    pinned_free(&block);
    lock_take();
}

void spares_release_excess(void)
{
    lock_take();
    while (newest && has_excess())
        release_oldest();
    excess_claimed = false;
    lock_drop();
}

bool spares_release_all(void)
{
    lock_take();
    bool any = newest != NULL;
    for (size_t left = count; left && newest; left--)
        release_oldest();
    lock_drop();
    return any;
}

bool spares_claim_excess(void)
{
    lock_take();
    bool claimed = has_excess() && !excess_claimed;
    excess_claimed |= claimed;
    lock_drop();
    return claimed;
}

void spares_unclaim_excess(void)
{
    lock_take();
    excess_claimed = false;
    lock_drop();
}

void spares_after_fork_in_child(void)
{
    while (newest)
        unlink_spare(&newest);
}
