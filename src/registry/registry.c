#include "registry/registry.h"

#include "backing/alias.h"
#include "backing/staging.h"
#include "backing/work.h"
#include "os/pages.h"
#include "os/vma.h"
#include "util/lock.h"
#include "util/log.h"
#include "util/report.h"

#include <stdio.h>
#include <sys/mman.h>

enum {
    KNOWN_FLAGS = CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP |
                  CU_MEMHOSTREGISTER_IOMEMORY | CU_MEMHOSTREGISTER_READ_ONLY
};

/*
 * Nothing tells new pages at an old address from the old ones. So --drop-stale marks a range's
 * mappings with harmless advice, which a later mmap there does not inherit.
 */
static void mark(const struct range *range)
{
    if (settings()->drop_stale)
        pages_advise(range->host, range->host + range->size, MADV_SEQUENTIAL);
}

/* A partial page keeps its mark, which a neighbour may need. */
static void unmark(const struct range *range)
{
    uintptr_t start = page_up(range->host);
    uintptr_t end = page_down(range->host + range->size);

    if (settings()->drop_stale && start < end)
        pages_advise(start, end, MADV_NORMAL);
}

static bool is_stale(struct sighting range)
{
    return settings()->drop_stale && vma_flag_missing(range.start, range.start + range.size, " sr");
}

void range_end(struct range *range, enum ending ending)
{
    struct visit visit;

    context_enter(NULL, &visit);
    range->backing->ops->release(range->backing, ending);
    if (range->outgrown)
        range->outgrown->ops->release(range->outgrown, ending);
    context_leave(&visit);
    if (ending != ENDING_STALE)
        unmark(range);
    table_remove(range);
}

/* Ends a claimed range, or gives up the claim. Like the driver, it first waits for the GPU. */
static CUresult unregister(struct range *range, enum ending ending, struct original original)
{
    CUresult result;

    if (range->backing->transparent)
        result = original.call(original.data);
    else if (!(result = choose_check_capture(range->context)))
        result = work_drain(range->context);

    if (!result || result == CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED)
        range_end(range, ending);
    else
        table_unclaim(range);
    return result;
}

static CUresult unregister_in_driver(void *host)
{
    return DRIVER(MemHostUnregister, host);
}

/* Ends the range in the way if it is only a leftover, and says whether it did. */
static bool drop_leftover(struct sighting other)
{
    /* Its context may have ended through a call that the shim never saw. */
    bool forgotten = other.what == SEEN_TRANSPARENT && !driver_pointer_facts(other.start).type;

    if (!forgotten && !is_stale(other))
        return false;

    struct range *range = table_claim(other.start);
    if (!range)
        return true;
    CUresult result =
        forgotten ? CUDA_SUCCESS
                  : unregister(range, ENDING_STALE,
                               (struct original){unregister_in_driver, (void *)range->host});
    if (forgotten)
        range_end(range, ENDING_STALE);
    else if (!result)
        log_range(LOG_INFO, other.start, other.size, "dropped: its pages were replaced");
    return !result || result == CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
}

static void tell(const struct request *request, const struct decision *decision, CUresult result,
                 uint64_t started)
{
    const char *kind = memory_kind_name(request->memory.kind);
    const char *detail = decision->remark.detail;
    enum strategy strategy = decision->strategy ? decision->strategy : STRATEGY_NATIVE;
    char answer[48] = "was not asked";

    if (decision->asked && settings()->log)
        snprintf(answer, sizeof answer, "said %d", decision->answer);
    if (result) {
        report_declined(decision->remark.reason, request->size);
        log_range(LOG_ERROR, request->host, request->size, "%s, the driver %s: declined: %s (%d)",
                  kind, answer, *detail ? detail : decision->remark.reason, result);
    } else {
        report_registration(strategy, request->size, nanoseconds() - started);
        log_range(LOG_INFO, request->host, request->size, "%s, the driver %s: %s%s%s", kind, answer,
                  strategy_name(strategy), *detail ? ": " : "", detail);
    }
}

/* A driver looks at the context and at captures before it looks at the arguments. */
static CUresult unless_preempted(CUresult code, bool needs_context)
{
    CUcontext context = context_current();

    if (!context)
        return needs_context ? CUDA_ERROR_INVALID_CONTEXT : code;

    CUresult result = choose_check_capture(context);
    return result ? result : code;
}

/* Lets the driver answer, but with the code that a driver which registers would give. */
static CUresult refuse(struct original original, struct decision *decision, const char *reason,
                       CUresult code)
{
    *decision = (struct decision){.asked = true, .remark.reason = reason};
    decision->answer = original.call(original.data);
    return is_refusal(decision->answer) ? unless_preempted(code, true) : decision->answer;
}

static CUresult admit(struct request *request, struct original original, struct decision *decision)
{
    struct range *range = NULL;
    struct sighting other;
    CUresult result;

    if (!request->host || !request->size || request->size > UINTPTR_MAX - page_size() ||
        request->host > UINTPTR_MAX - page_size() - request->size ||
        (request->flags & ~KNOWN_FLAGS))
        return refuse(original, decision, "its arguments are invalid", CUDA_ERROR_INVALID_VALUE);

    do
        result = table_reserve(request, &range, &other);
    while (result == CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED && drop_leftover(other));
    decision->remark.reason = "it overlaps a registered range";
    if (result == CUDA_ERROR_OUT_OF_MEMORY)
        return refuse(original, decision, "out of memory", result);
    if (result)
        return other.what == SEEN_RESCUED
                   ? unless_preempted(result, true)
                   : refuse(original, decision, decision->remark.reason, result);

    result = choose_backing(request, original, decision);
    if (decision->backing && table_install(range, decision->backing)) {
        mark(range);
        decision->strategy = decision->backing->strategy;
        table_unclaim(range);
        return CUDA_SUCCESS;
    }
    if (decision->backing) {
        decision->backing->ops->release(decision->backing, ENDING_ORDINARY);
        decision->remark = (struct remark){.reason = "out of memory"};
        result = CUDA_ERROR_OUT_OF_MEMORY;
    }
    table_remove(range);
    return result;
}

CUresult registry_register(uintptr_t host, size_t size, unsigned flags, struct original original)
{
    DEFER_CANCELLATION();
    struct request request = {.host = host, .size = size, .flags = flags};
    struct decision decision = {0};
    uint64_t started = nanoseconds();

    alias_retry();
    CUresult result = admit(&request, original, &decision);
    tell(&request, &decision, result, started);
    return result;
}

/* A driver that registers nothing may refuse this call too, whatever the address. */
static CUresult unregister_unknown(uintptr_t host, struct original original)
{
    if (registry_conceals(host))
        return CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;

    CUresult result = original.call(original.data);
    if (result != CUDA_ERROR_NOT_SUPPORTED)
        return result;
    return unless_preempted(!host || driver_pointer_facts(host).type
                                ? CUDA_ERROR_INVALID_VALUE
                                : CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED,
                            false);
}

CUresult registry_unregister(uintptr_t host, struct original original)
{
    DEFER_CANCELLATION();
    uint64_t started = nanoseconds();
    struct range *range = table_claim(host);
    CUresult result;

    if (!range) {
        result = unregister_unknown(host, original);
    } else if (range->host != host) {
        result = range->backing->transparent ? original.call(original.data)
                                             : unless_preempted(CUDA_ERROR_INVALID_VALUE, false);
        table_unclaim(range);
    } else {
        enum strategy strategy = range->backing->strategy;
        size_t size = range->size;
        result = unregister(range, ENDING_ORDINARY, original);
        report_time(strategy, nanoseconds() - started);
        log_range(LOG_DEBUG, host, size, "unregistered from %s (%d)", strategy_name(strategy),
                  result);
    }
    alias_retry();
    return result;
}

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
    mark(range);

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

bool registry_conceals(uintptr_t address)
{
    return pool_device_address(address) || same_address_owns(address, 1);
}
