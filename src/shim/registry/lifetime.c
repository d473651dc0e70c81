/* What happens to every range at once: a context ends, the driver goes, or the process forks. */
#include "os/fault.h"
#include "shim/alias/alias.h"
#include "shim/gpu/fence.h"
#include "shim/gpu/staging.h"
#include "shim/gpu/work.h"
#include "shim/mirror/coherence.h"
#include "shim/mirror/sweep.h"
#include "shim/registry/join.h"
#include "shim/registry/registry.h"
#include "util/lock.h"
#include "util/log.h"
#include "util/report.h"

static void forget_context(CUcontext context, struct link *ranges)
{
    struct range *range;

    lifecycle_context_ended(context);
    FOR_EACH (range, ranges, claim_link) {
        log_range(LOG_DEBUG, range->host, range->size, "ended with its context");
        range_end(range, ENDING_WITH_CONTEXT);
    }
}

/* A kernel that started now would write to pinned memory that resuming then overwrites. */
static bool hold_launches(const struct context_ending *ending, struct link *ranges)
{
    struct range *range;

    FOR_EACH (range, ranges, claim_link)
        if (range->backing->ops->suspend)
            break;
    if (!range || !ending->may_survive)
        return false;
    /* First with the gate open, since running work may be waiting for a later launch. */
    work_drain(ending->context);
    work_hold_launches();
    return true;
}

static void suspend(CUcontext context, struct link *ranges)
{
    struct range *range;
    bool rescued = false;

    FOR_EACH (range, ranges, claim_link)
        rescued |= !range->backing->transparent;
    /* Work in this context may also have written ranges that belong to others. */
    if (rescued || (work_is_pending() && coherence_has_mirrors()))
        work_drain(context);
    coherence_pull();
    FOR_EACH (range, ranges, claim_link)
        if (range->backing->ops->suspend)
            range->backing->ops->suspend(range->backing);
    alias_retry();
    pool_trim(context);
}

static void resume(struct link *ranges)
{
    struct range *range;

    FOR_EACH (range, ranges, claim_link) {
        range->claim_link = (struct link){0};
        if (!range->backing->ops->resume || range->backing->ops->resume(range->backing)) {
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
    struct link *ranges = NULL;

    if (!ending->context)
        return ending->original.call(ending->original.data);
    table_claim_context(ending->context, &ranges);
    bool held = hold_launches(ending, ranges);
    suspend(ending->context, ranges);

    work_pause_polling();
    CUresult result = ending->original.call(ending->original.data);
    bool ended = ending->ended(result, ending);
    if (ended) {
        forget_context(ending->context, ranges);
        context_forget(ending->context);
    }
    work_resume_polling();
    if (!ended)
        resume(ranges);
    if (held)
        work_leave_gate();
    return result;
}

void registry_forget_driver(void)
{
    struct link *ranges = NULL;

    table_claim_context(NULL, &ranges);
    work_pause_polling();
    forget_context(NULL, ranges);
    context_forget_all();
    work_resume_polling();
}
