/* Registering and unregistering: the order of the checks, the answers, and what the log is told. */
#include "os/lock.h"
#include "os/vma.h"
#include "shim/alias/alias.h"
#include "shim/gpu/idle_work.h"
#include "shim/registry/choose.h"
#include "shim/registry/registry.h"
#include "shim/registry/run.h"
#include "shim/registry/stale.h"
#include "shim/registry/validate.h"
#include "util/log.h"

#include <stdio.h>

/* Ends a claimed range, or gives up the claim. */
static CUresult unregister(struct range *range, enum ending ending, struct original original)
{
    READ_MAPPINGS_ONCE();
    CUresult result = range->backing->strategy->unregister(range->backing, original);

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
static bool drop_leftover(struct range_lookup other)
{
    /* Its context may have ended through a call that the shim never saw. */
    bool forgotten = other.what == RANGE_NATIVE && !driver_pointer_facts(other.start).type;

    if (!forgotten && !stale_check(other))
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
    const char *detail = decision->explanation.detail;
    enum strategy strategy = decision->strategy ? decision->strategy : STRATEGY_NATIVE;
    char answer[48] = "was not asked";

    if (decision->asked && settings()->log)
        snprintf(answer, sizeof answer, "said %d", decision->answer);
    if (result) {
        report_declined(decision->explanation.reason, request->size);
        log_range(LOG_ERROR, request->host, request->size, "%s, the driver %s: declined: %s (%d)",
                  kind, answer, *detail ? detail : decision->explanation.reason, result);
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

    CUresult result = block_probe_capture(context);
    return result ? result : code;
}

/* Lets the driver answer, but with the code that a driver which registers would give. */
static CUresult refuse(struct original original, struct decision *decision, const char *reason,
                       CUresult code)
{
    *decision = (struct decision){.asked = true, .explanation.reason = reason};
    decision->answer = original.call(original.data);
    return is_refusal(decision->answer) ? unless_preempted(code, true) : decision->answer;
}

static CUresult admit(struct request *request, struct original original, struct decision *decision)
{
    struct range *range = NULL;
    struct range_lookup other;
    CUresult result;

    if (!validate_arguments(request))
        return refuse(original, decision, "its arguments are invalid", CUDA_ERROR_INVALID_VALUE);

    do
        result = table_reserve(request, &range, &other);
    while (result == CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED && drop_leftover(other));
    decision->explanation.reason = "it overlaps a registered range";
    if (result == CUDA_ERROR_OUT_OF_MEMORY)
        return refuse(original, decision, "out of memory", result);
    if (result)
        return other.what == RANGE_RESCUED
                   ? unless_preempted(result, true)
                   : refuse(original, decision, decision->explanation.reason, result);

    READ_MAPPINGS_ONCE();
    result = choose_backing(request, original, decision);
    if (decision->backing && range_install(range, decision->backing)) {
        decision->strategy = decision->backing->strategy->name;
        table_unclaim(range);
        return CUDA_SUCCESS;
    }
    if (decision->backing) {
        backing_release(decision->backing, ENDING_UNDONE);
        /* Pieces that it replaced must not outlast the failure. */
        idle_work_run();
        decision->explanation = (struct explanation){.reason = "out of memory"};
        result = CUDA_ERROR_OUT_OF_MEMORY;
    }
    table_remove(range);
    return result;
}

/* An old graph, or a kernel with a neighbour's address, can use the range with no further call. */
static void join_earlier_users(const struct request *request)
{
    if (lease_is_kept_for(
            (struct lease_request){request->context, request->host, request->size, false}))
        run_return_to_graph(request->host);
    run_extend_to(request->host);
}

CUresult registry_register(uintptr_t host, size_t size, unsigned flags, struct original original)
{
    DEFER_CANCELLATION();
    struct request request = {.host = host, .size = size, .flags = flags};
    struct decision decision = {0};
    uint64_t started = nanoseconds();

    alias_retry();
    CUresult result = admit(&request, original, &decision);
    /* A new slab takes its room from idle blocks, and a strategy that failed may have left one. */
    block_trim_when_idle();
    tell(&request, &decision, result, started);
    if (!result && table_peek(host).what == RANGE_RESCUED)
        join_earlier_users(&request);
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
        result = backing_is_rescued(range->backing)
                     ? unless_preempted(CUDA_ERROR_INVALID_VALUE, false)
                     : original.call(original.data);
        table_unclaim(range);
    } else {
        enum strategy strategy = range->backing->strategy->name;
        size_t size = range->size;
        result = unregister(range, ENDING_ORDINARY, original);
        report_time(strategy, nanoseconds() - started);
        log_range(LOG_DEBUG, host, size, "unregistered from %s (%d)", strategy_name(strategy),
                  result);
    }
    alias_retry();
    if (!result)
        block_trim(NULL);
    return result;
}

bool registry_conceals(uintptr_t address)
{
    return block_device_address(address) || same_address_owns(address, 1);
}
