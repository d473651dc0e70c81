#include "shim/registry/stale.h"

#include "shim/alias/alias.h"
#include "shim/mirror/mirror.h"
#include "util/page_mark.h"

void stale_mark(struct range *range)
{
    const struct backing *backing = range->backing;

    if (backing->strategy->copying == COPIED_BY_CPU && !range->second_mapping &&
        backing->request.memory.kind == MEMORY_SHARED)
        range->second_mapping = mirror_map_again(range->host, range->size);
    /* Pages in another range's alias would lose the mark when that ends. */
    if (!backing->aliased && alias_overlaps(range->host, range->host + range->size))
        return;
    /* A mark splits its mapping. The parts of one that was never written would not merge again. */
    if (backing->strategy->copying == COPIED_BY_CPU && backing->request.memory.kind < MEMORY_SHARED)
        memory_touch(range->host);
    /* Asking about a dma-buf's mark is slow, and each copy would do so. */
    if (settings()->drop_stale ||
        (!backing->strategy->pins_own_pages && backing->request.memory.kind != MEMORY_DMA_BUF))
        page_mark_set(range->host, range->size);
}

void stale_unmark(const struct range *range)
{
    page_mark_clear(range->host, range->size);
}

bool stale_check(struct range_lookup range)
{
    return settings()->drop_stale && page_mark_intact(range.start, range.size) < range.size;
}

void stale_end(const struct range *range)
{
    stale_unmark(range);
    if (range->second_mapping)
        mirror_unmap_again(range->second_mapping, range->host, range->size);
}
