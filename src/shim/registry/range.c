/* The changes of a range that the table, its backing and the report must all hear of. */
#include "shim/registry/registry.h"
#include "shim/registry/stale.h"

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

void range_fix_in_place(struct range *range, bool in_graph, bool writes)
{
    struct backing *backing = range->backing;

    backing->promotable = false;
    if (in_graph && backing->strategy->publish)
        backing->strategy->publish(backing, writes);
}

/* The backing first, since lookups give the address out with no lock once the table has it. */
void range_publish(struct range *range)
{
    range_fix_in_place(range, true, true);
    table_publish(range);
}

void range_end(struct range *range, enum ending ending)
{
    ENTER(scope, NULL);

    backing_release(range->backing, ending);
    if (ending != ENDING_STALE)
        stale_unmark(range);
    report_range_gone(&range->row);
    table_remove(range);
}
