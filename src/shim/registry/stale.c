#include "shim/registry/stale.h"

#include "os/pages.h"
#include "os/vma.h"

void stale_mark(const struct range *range)
{
    if (settings()->drop_stale)
        pages_advise(range->host, range->host + range->size, MADV_SEQUENTIAL);
}

/* A partial page keeps its mark, which a neighbour may need. */
void stale_unmark(const struct range *range)
{
    uintptr_t start = page_up(range->host);
    uintptr_t end = page_down(range->host + range->size);

    if (settings()->drop_stale && start < end)
        pages_advise(start, end, MADV_NORMAL);
}

bool stale_check(struct range_lookup range)
{
    return settings()->drop_stale && vma_flag_missing(range.start, range.start + range.size, " sr");
}
