/* What happens to every range at once: its context ends, or the driver is unloaded. */
#include "os/lifecycle.h"
#include "os/lock.h"
#include "shim/alias/alias.h"
#include "shim/gpu/context_loan.h"
#include "shim/gpu/idle_work.h"
#include "shim/gpu/poll.h"
#include "shim/mirror/coherence.h"
#include "shim/registry/registry.h"
#include "shim/registry/stale.h"
#include "util/log.h"

static struct range *take_first(struct ranges *ranges)
{
    struct range *range = LIST_FIRST(ranges);

    if (range)
        LIST_REMOVE(range, claim_link);
    return range;
}

static void end_all(CUcontext context, struct ranges *ranges)
{
    lifecycle_context_ended(context);
    for (struct range *range; (range = take_first(ranges));) {
        log_range(LOG_DEBUG, range->host, range->size, "ended with its context");
        range_end(range, ENDING_WITH_CONTEXT);
    }
}

/* A kernel that started now would write to pinned memory that resuming then overwrites. */
static bool hold_kernels(const struct context_ending *ending, const struct ranges *ranges)
{
    const struct range *range;

    LIST_FOREACH (range, ranges, claim_link)
        if (range->backing->strategy->suspend)
            break;
    if (!range || !ending->may_survive)
        return false;
    /* First with launches allowed, since running work may be waiting for a later one. */
    poll_drain(ending->context, EVERY_CONTEXT);
    timeline_hold_kernels();
    return true;
}

static void suspend(const struct context_ending *ending, const struct ranges *ranges)
{
    struct range *range;
    bool rescued = false;

    LIST_FOREACH (range, ranges, claim_link)
        rescued |= backing_is_rescued(range->backing);
    if (rescued && !poll_drain(ending->context, EVERY_CONTEXT))
        idle_work_run();
    /*
     * Its work may have written ranges that belong to others. If it is sure to end, the driver
     * would wait too, but under LOCK_POLLING.
     */
    if (!rescued && timelines.busy &&
        (ending->may_survive ? coherence_is_in_play() : table_is_needed()))
        poll_drain(ending->context, ITS_CONTEXT);
    /* Nobody can ask about its work while the driver waits for the rest of it. */
    poll_timelines();
    coherence_pull();
    LIST_FOREACH (range, ranges, claim_link)
        if (range->backing->strategy->suspend)
            range->backing->strategy->suspend(range->backing);
    alias_retry();
    lifecycle_context_ending(ending->context, ending->may_survive);
}

static void resume(struct ranges *ranges)
{
    for (struct range *range; (range = take_first(ranges));) {
        const struct strategy_row *strategy = range->backing->strategy;
        if (!strategy->resume || strategy->resume(range->backing)) {
            /* A new alias has new pages. */
            if (range->backing->aliased)
                stale_mark(range);
            range_report(range);
            table_unclaim(range);
            continue;
        }
        log_range(LOG_ERROR, range->host, range->size, "unregistered: it cannot be mapped again");
        range_end(range, ENDING_ORDINARY);
    }
}

CUresult registry_end_context(const struct context_ending *ending)
{
    DEFER_CANCELLATION();
    struct ranges ranges = {NULL};
    LOAN(turn);

    if (!ending->context)
        return ending->original.call(ending->original.data);
    context_await_turn_to_end(&turn, ending->context);
    table_claim_context(ending->context, &ranges);
    bool held = hold_kernels(ending, &ranges);
    suspend(ending, &ranges);

    lock_take(LOCK_POLLING);
    context_recall_loans(ending->context);
    CUresult result = ending->original.call(ending->original.data);
    if (ending->ended(result, ending))
        end_all(ending->context, &ranges);
    context_recall_loans(NULL);
    lock_drop(LOCK_POLLING);
    resume(&ranges);
    if (held)
        timeline_release_kernels();
    return result;
}

void registry_forget_driver(void)
{
    struct ranges ranges = {NULL};

    table_claim_context(NULL, &ranges);

    HOLD(LOCK_POLLING);
    end_all(NULL, &ranges);
}
