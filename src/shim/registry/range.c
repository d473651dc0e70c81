/* The changes of a range that the table, its backing and the report must all hear of. */
#include "shim/registry/registry.h"
#include "shim/registry/stale.h"
#include "util/log.h"
#include "util/page_mark.h"

void range_report(struct range *range)
{
    const struct backing *backing = range->backing;

    report_range(&range->row, &(struct report_range){.address = range->host,
                                                     .size = range->size,
                                                     .strategy = backing->strategy->name,
                                                     .aliased = backing->aliased,
                                                     .mirrored = backing->mirrored,
                                                     .why_slow = backing->why_slow});
}

bool range_install(struct range *range, struct backing *backing)
{
    if (!table_install(range, backing))
        return false;
    stale_mark(range);
    range_report(range);
    return true;
}

void range_fix_in_place(struct range *range, bool for_kernels, bool writes)
{
    struct backing *backing = range->backing;

    backing->promotable = false;
    range->is_fixed = true;
    if (for_kernels && backing->strategy->open_to_kernels)
        backing->strategy->open_to_kernels(backing, writes);
}

/* The backing first, since lookups give the address out with no lock once the table has it. */
void range_publish(struct range *range)
{
    range_fix_in_place(range, true, true);
    table_publish(range);
}

bool range_has_its_pages(const struct range *range)
{
    return page_mark_intact(range->host, range->size) == range->size;
}

void range_rebuild(struct range *range, struct block *block)
{
    struct backing *backing = range->backing;

    stale_unmark(range);
    if (backing->strategy->rebuild(backing, block) && range_install(range, backing)) {
        table_unclaim(range);
        return;
    }
    log_range(LOG_ERROR, range->host, range->size, "unregistered: it cannot be mapped again");
    range_end(range, ENDING_ORDINARY);
}

void range_end(struct range *range, enum ending ending)
{
    ENTER(scope, NULL);

    /* First, or it would erase the advice that the program's own pages come back with. */
    if (range->backing->aliased)
        stale_unmark(range);
    backing_release(range->backing, ending);
    stale_end(range);
    report_range_gone(&range->row);
    table_remove(range);
}
