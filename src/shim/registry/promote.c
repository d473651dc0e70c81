/* Moves a range to `mapped` when a call needs more of it than its strategy can give. */
#include "shim/gpu/staging.h"
#include "shim/gpu/work.h"
#include "shim/registry/registry.h"
#include "shim/registry/stale.h"
#include "util/lock.h"
#include "util/log.h"
#include "util/report.h"

static bool serves(const struct backing *backing, enum need need)
{
    if (need == NEED_PINNED)
        return backing->ops->segment(backing, 0).device != 0;
    if (need == NEED_POINTER)
        return backing->device != 0;
    return !LOAD(backing->movable) || (backing->device && !backing->has_seams);
}

/* The range's context is current, and it is claimed. */
static CUresult promote(struct range *range, struct remark *remark)
{
    struct backing *old = range->backing;
    struct backing *mapped = NULL;

    if (old->ops->settle && old->ops->settle(old)) {
        remark->reason = "its queued copies failed";
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    staging_note_promotion();
    if (mapped_create(&old->request, &mapped, remark))
        return CUDA_ERROR_OUT_OF_MEMORY;
    if (!table_install(range, mapped)) {
        mapped->ops->release(mapped, ENDING_ORDINARY);
        *remark = (struct remark){.reason = "out of memory"};
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    stale_mark(range);

    /* Unregistering pieces waits for the GPU, which may be waiting for this thread. */
    work_poll();
    if (work_is_pending() || capture_any())
        range->outgrown = old;
    else
        old->ops->release(old, ENDING_ORDINARY);
    return CUDA_SUCCESS;
}

static CUresult promote_and_tell(struct range *range)
{
    struct remark remark = {.reason = "it was accepted for copies only"};
    enum strategy from = range->backing->strategy;
    uint64_t started = nanoseconds();
    CUresult result = CUDA_ERROR_OUT_OF_MEMORY;
    struct visit visit;

    if (range->backing->movable) {
        remark.reason = "its context cannot be entered";
        if (!context_enter(range->context, &visit))
            result = promote(range, &remark);
        context_leave(&visit);
    }
    if (result) {
        log_range(LOG_ERROR, range->host, range->size, "stays %s, with no device pointer: %s",
                  strategy_name(from), *remark.detail ? remark.detail : remark.reason);
        return result;
    }
    report_count(COUNT_promotions, 1);
    report_time(STRATEGY_MAPPED, nanoseconds() - started);
    log_range(LOG_INFO, range->host, range->size, "promoted from %s: mapped: %s",
              strategy_name(from), remark.detail);
    return CUDA_SUCCESS;
}

CUresult registry_promote(uintptr_t address, enum need need)
{
    DEFER_CANCELLATION();
    size_t offset;
    struct range *range = table_use(address, &offset, false);
    uintptr_t host = range && !serves(range->backing, need) ? range->host : 0;

    /* One that serves a graph as it is must stay as it is, and remembers how it was addressed. */
    if (range && need == NEED_GRAPH && !host)
        STORE(range->backing->movable, false);
    if (range && need == NEED_GRAPH && address == range->host + offset)
        STORE(range->host_address_in_graph, true);
    table_unuse(range);
    if (!host || !(range = table_claim(host)))
        return CUDA_SUCCESS;

    CUresult result = range->backing->transparent || serves(range->backing, need)
                          ? CUDA_SUCCESS
                          : promote_and_tell(range);
    table_unclaim(range);
    return result;
}

CUresult registry_device_pointer(uintptr_t address, CUdeviceptr *device)
{
    size_t offset;
    CUresult result = registry_promote(address, NEED_POINTER);
    struct range *range = result ? NULL : table_use(address, &offset, false);

    if (range && range->backing->device) {
        table_publish(range);
        *device = range->backing->device + offset;
    } else if (!result) {
        result = CUDA_ERROR_INVALID_VALUE;
    }
    table_unuse(range);
    return result;
}
