/* Moves a range to the strategy that its own may be promoted to, when a call needs more of it. */
#include "os/lock.h"
#include "os/vma.h"
#include "shim/gpu/poll.h"
#include "shim/pinned/block.h"
#include "shim/registry/registry.h"
#include "shim/registry/run.h"
#include "shim/registry/stale.h"
#include "util/log.h"

static const char *const causes[] = {
    [NEED_PINNED] = "a memset was given an address in it",
    [NEED_PINNED_BESIDE_CALLBACK] = "the program queued a callback",
    [NEED_PINNED_BEHIND_COPIES] = "too many staged copies were waiting",
    [NEED_FIXED] = "a stream memory operation was given an address in it",
    [NEED_GRAPH_READ] = "a graph names it",
    [NEED_GRAPH_WRITE] = "a graph names it",
    [NEED_POINTER] = "the program asked for its device pointer",
    [NEED_KERNEL] = "a kernel was given an address in it",
    [NEED_POINTER_IF_ANY] = "the program asked for its device pointer",
};

static atomic_uint promotions;

unsigned registry_promotions(void)
{
    return promotions;
}

static bool serves(const struct backing *backing, enum need need)
{
    if (need < NEED_FIXED)
        return backing->strategy->copying != COPIED_BY_CPU;
    if (need >= NEED_POINTER)
        return backing->device != 0;
    return !backing->promotable || (backing->device && !backing->has_seams);
}

/* The range's context is current, and it is claimed. */
static bool promote(struct range *range, struct block *block, struct explanation *explanation)
{
    struct backing *old = range->backing;
    struct backing *promoted = NULL;
    struct request request = old->request;

    explanation->reason = "its queued copies failed";
    if (poll_await(old))
        return false;
    explanation->reason = "its pages were unmapped";
    if (!range_has_its_pages(range))
        return false;
    READ_MAPPINGS_ONCE();
    promotions++;
    request.flags = range->flags;
    request.block = block;
    stale_unmark(range);
    if (!old->strategy->promoted_to->create(&request, &promoted, explanation)) {
        if (range_install(range, promoted)) {
            backing_retire(old);
            return true;
        }
        backing_release(promoted, ENDING_UNDONE);
        *explanation = (struct explanation){.reason = "out of memory"};
    }
    stale_mark(range);
    return false;
}

CUresult range_promote(struct range *range, struct block *block, const char *cause, bool is_needed)
{
    struct explanation why = {.reason = "it was accepted for copies only"};
    const char *from = strategy_name(range->backing->strategy->name);
    uint64_t started = nanoseconds();
    bool promoted = false;

    if (!is_needed && range->promotion_failed)
        return CUDA_ERROR_OUT_OF_MEMORY;
    if (range->backing->promotable) {
        ENTER(scope, range->context);
        why.reason = "its context cannot be entered";
        promoted = !scope.failure && promote(range, block, &why);
    }
    if ((range->promotion_failed = !promoted)) {
        log_range(is_needed ? LOG_ERROR : LOG_INFO, range->host, range->size,
                  "stays %s, with no device pointer: %s", from,
                  *why.detail ? why.detail : why.reason);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }

    enum strategy to = range->backing->strategy->name;
    report_promotion(cause, to, nanoseconds() - started);
    log_range(LOG_INFO, range->host, range->size, "promoted from %s: %s: %s; %s", from,
              strategy_name(to), why.detail, cause);
    return CUDA_SUCCESS;
}

/* Whether the range serves as it is. If it does, it stays so for as long as the need lasts. */
static bool settle(struct range *range, uintptr_t address, enum need need)
{
    bool in_graph = need == NEED_GRAPH_READ || need == NEED_GRAPH_WRITE;

    if (!serves(range->backing, need))
        return false;
    if (need >= NEED_FIXED)
        range_fix_in_place(range, need > NEED_FIXED, need > NEED_GRAPH_READ);
    if (in_graph && address - range->host < range->size)
        range->host_address_in_graph = true;
    return true;
}

CUresult registry_promote(uintptr_t address, enum need need)
{
    DEFER_CANCELLATION();
    size_t offset;
    struct range *range = table_use(address, &offset, false);
    CUresult result = CUDA_SUCCESS;

    if (!range)
        return CUDA_SUCCESS;

    uintptr_t host = range->host;
    bool is_left = need == NEED_POINTER_IF_ANY && !range->backing->device;
    bool gathers = !is_left && need >= NEED_FIXED && !range->is_fixed;
    bool spreads = !is_left && need >= NEED_POINTER && !range->kernel_reachable;
    bool is_settled = is_left || (!gathers && settle(range, address, need));
    table_unuse(range);

    if (gathers)
        run_gather(host, causes[need]);
    if (gathers && (range = table_use(host, &offset, false))) {
        is_settled = settle(range, address, need);
        table_unuse(range);
    }
    if (!is_settled && (range = table_claim(host))) {
        bool is_needed = need != NEED_PINNED_BESIDE_CALLBACK && need != NEED_PINNED_BEHIND_COPIES;
        if (backing_is_rescued(range->backing) && !settle(range, address, need) &&
            !(result = range_promote(range, NULL, causes[need], is_needed)))
            settle(range, address, need);
        table_unclaim(range);
    }
    if (spreads && !result)
        run_open_to_kernels(host);
    if (!is_settled)
        block_trim_when_idle();
    return result;
}

void registry_alias_lasting(void)
{
    uintptr_t host;

    if (!mapped_find_lasting())
        return;

    DEFER_CANCELLATION();
    /* A program that polls a flag makes no call that would pass its tickets. */
    poll_timelines();
    if (timelines.busy)
        return;
    timeline_hold_kernels();
    for (struct range *range; (host = mapped_find_lasting()) && (range = table_try_claim(host));) {
        if (timelines.busy || !range->backing->strategy->rebuild || !range_has_its_pages(range)) {
            table_unclaim(range);
            break;
        }
        log_range(LOG_INFO, host, range->size, "has lasted, so an alias is tried");
        range_rebuild(range, NULL);
    }
    timeline_release_kernels();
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
