/* Moves a range to the strategy that its own may be promoted to, when a call needs more of it. */
#include "os/lock.h"
#include "shim/gpu/poll.h"
#include "shim/registry/registry.h"
#include "util/log.h"

static atomic_uint promotions;

unsigned registry_promotions(void)
{
    return promotions;
}

static bool serves(const struct backing *backing, enum need need)
{
    if (need < NEED_FIXED)
        return backing->strategy->copying != COPIED_BY_CPU;
    if (need == NEED_POINTER_IF_ANY)
        return true;
    if (need >= NEED_POINTER)
        return backing->device != 0;
    return !backing->promotable || (backing->device && !backing->has_seams);
}

/* The range's context is current, and it is claimed. */
static bool promote(struct range *range, struct explanation *explanation)
{
    struct backing *old = range->backing;
    struct backing *promoted = NULL;
    struct request request = old->request;

    if (poll_await(old)) {
        explanation->reason = "its queued copies failed";
        return false;
    }
    promotions++;
    request.flags = range->flags;
    if (old->strategy->promoted_to->create(&request, &promoted, explanation))
        return false;
    if (!range_install(range, promoted)) {
        backing_release(promoted, ENDING_UNDONE);
        *explanation = (struct explanation){.reason = "out of memory"};
        return false;
    }
    backing_retire(old);
    return true;
}

static CUresult promote_and_tell(struct range *range)
{
    struct explanation why = {.reason = "it was accepted for copies only"};
    const char *from = strategy_name(range->backing->strategy->name);
    uint64_t started = nanoseconds();
    bool promoted = false;

    if (range->backing->promotable) {
        ENTER(scope, range->context);
        why.reason = "its context cannot be entered";
        promoted = !scope.failure && promote(range, &why);
    }
    if (!promoted) {
        log_range(LOG_ERROR, range->host, range->size, "stays %s, with no device pointer: %s", from,
                  *why.detail ? why.detail : why.reason);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }

    enum strategy to = range->backing->strategy->name;
    report_count(COUNT_promotions, 1);
    report_time(to, nanoseconds() - started);
    log_range(LOG_INFO, range->host, range->size, "promoted from %s: %s: %s", from,
              strategy_name(to), why.detail);
    return CUDA_SUCCESS;
}

/* Whether the range serves as it is. If it does, it stays so for as long as the need lasts. */
static bool settle(struct range *range, uintptr_t address, enum need need)
{
    bool in_graph = need == NEED_GRAPH_READ || need == NEED_GRAPH_WRITE;

    if (!serves(range->backing, need))
        return false;
    if (in_graph || need == NEED_FIXED)
        range_fix_in_place(range, in_graph, need == NEED_GRAPH_WRITE);
    if (in_graph && address - range->host < range->size)
        range->host_address_in_graph = true;
    return true;
}

CUresult registry_promote(uintptr_t address, enum need need)
{
    DEFER_CANCELLATION();
    size_t offset;
    struct range *range = table_use(address, &offset, false);
    uintptr_t host = range && !settle(range, address, need) ? range->host : 0;
    CUresult result = CUDA_SUCCESS;

    table_unuse(range);
    if (!host || !(range = table_claim(host)))
        return CUDA_SUCCESS;
    if (backing_is_rescued(range->backing) && !settle(range, address, need) &&
        !(result = promote_and_tell(range)))
        settle(range, address, need);
    table_unclaim(range);
    return result;
}

CUresult registry_device_pointer(uintptr_t address, CUdeviceptr *device)
{
    size_t offset;
    CUresult result = registry_promote(address, NEED_POINTER);
    struct range *range = result ? NULL : table_use(address, &offset, false);

    if (range && range->backing->device) {
        range_publish(range);
        *device = range->backing->device + offset;
    } else if (!result) {
        result = CUDA_ERROR_INVALID_VALUE;
    }
    table_unuse(range);
    return result;
}
