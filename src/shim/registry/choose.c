#include "shim/registry/choose.h"

#include "shim/gpu/timeline.h"
#include "shim/pinned/block.h"
#include "shim/registry/known.h"
#include "shim/registry/neighbours.h"
#include "shim/registry/validate.h"

#include <stdio.h>

static bool has(const struct request *request, int attribute, bool otherwise)
{
    return driver_attribute(request->device, attribute, otherwise);
}

static bool is_left_to_copy(const struct request *request)
{
    return request->memory.kind == MEMORY_SHARED && known_program_copies_shared(request->flags);
}

static bool may_stand_in(const struct request *request)
{
    return request->memory.kind != MEMORY_DMA_BUF && !is_left_to_copy(request) &&
           strategy_may_stand_in(request->device, false);
}

static CUresult decline(struct decision *decision, const char *reason, CUresult result)
{
    decision->explanation = (struct explanation){.reason = reason};
    return result;
}

static bool attempt(enum strategy_id id, const struct request *request, struct decision *decision)
{
    decision->explanation = (struct explanation){0};
    return !strategies[id].create(request, &decision->backing, &decision->explanation);
}

/* Unregistering the pieces would wait for a running kernel, so that is put off where it can be. */
static bool try_pieces(const struct request *request, struct decision *decision)
{
    static atomic_bool were_apart;
    bool needs_pointer = request->flags & CU_MEMHOSTREGISTER_DEVICEMAP;

    if (needs_pointer && were_apart && !strategy_forced() && may_stand_in(request) &&
        timelines.busy)
        return decline(decision, "its pieces would not be adjacent on the device", false);
    if (!attempt(BY_CHUNKS, request, decision))
        return false;

    struct backing *pieces = decision->backing;
    pieces->promotable = may_stand_in(request);
    if (pieces->device || !needs_pointer)
        return true;
    were_apart = true;
    decision->backing = NULL;
    decline(decision, "its pieces are not adjacent on the device", 0);
    if (pieces->promotable && attempt(BY_MAPPING, request, decision))
        backing_retire(pieces);
    else
        backing_release(pieces, ENDING_UNDONE);
    return decision->backing != NULL;
}

/* The strategies in which the driver pins the program's own pages. */
static bool try_registering(struct request request, struct decision *decision)
{
    if (!strategy_forced() && !has(&request, CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED, true))
        return decline(decision, "this device registers nothing", false);

    if ((request.flags & CU_MEMHOSTREGISTER_READ_ONLY) && request.memory.writable &&
        !has(&request, CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED, false)) {
        request.flags &= ~(unsigned)CU_MEMHOSTREGISTER_READ_ONLY;
        if (!strategy_forced() && attempt(BY_NATIVE, &request, decision)) {
            snprintf(decision->explanation.detail, sizeof decision->explanation.detail,
                     "without READ_ONLY");
            return true;
        }
    }
    return (strategy_is_allowed(BY_MERGING) && attempt(BY_MERGING, &request, decision)) ||
           (strategy_is_allowed(BY_CHUNKS) && try_pieces(&request, decision));
}

static bool try_sharing_pages(const struct request *request, struct decision *decision)
{
    if (may_stand_in(request))
        return false;
    neighbours_adopt(request);
    return attempt(BY_SHARING_PAGES, request, decision);
}

static bool try_standing_in(const struct request *request, struct decision *decision)
{
    bool for_copies =
        !(request->flags & CU_MEMHOSTREGISTER_DEVICEMAP) && strategy_is_allowed(BY_PAGEABLE);

    return strategy_stand_ins_allowed() && may_stand_in(request) &&
           attempt(for_copies ? BY_PAGEABLE : BY_MAPPING, request, decision);
}

static bool try_copy_only(const struct request *request, struct decision *decision)
{
    if (!settings()->copy_only || !attempt(BY_PAGEABLE, request, decision))
        return false;
    decision->backing->promotable = false;
    snprintf(decision->explanation.detail, sizeof decision->explanation.detail, "for copies only");
    return true;
}

static CUresult rescue(struct request *request, struct decision *decision)
{
    const char *reason = validate_memory(request);

    if (reason)
        return decline(decision, reason, CUDA_ERROR_INVALID_VALUE);
    if (request->memory.kind == MEMORY_DEVICE)
        return decline(decision, "a device's pages are never replaced", decision->answer);
    if ((reason = validate_pinning(request)))
        return try_copy_only(request, decision)
                   ? CUDA_SUCCESS
                   : decline(decision, reason, CUDA_ERROR_INVALID_VALUE);

    bool shares_page = decision->answer == CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
    if (shares_page ? try_sharing_pages(request, decision) : try_registering(*request, decision))
        return CUDA_SUCCESS;
    if (is_left_to_copy(request))
        return decline(decision,
                       "this program copies shared memory faster than a mirror would serve it "
                       "(--preset none mirrors it)",
                       decision->answer);
    if (request->memory.kind == MEMORY_DMA_BUF && !settings()->copy_only)
        return decline(decision, "a dma-buf is never mirrored (--copy-only accepts it)",
                       decision->answer);
    return try_standing_in(request, decision) || try_copy_only(request, decision)
               ? CUDA_SUCCESS
               : decision->answer;
}

static CUresult ask_driver(struct request *request, struct original original,
                           struct decision *decision)
{
    decision->asked = true;
    decision->answer = original.call(original.data);
    if (decision->answer)
        return decline(decision, "the driver refuses it", decision->answer);

    /* Without memory for a record the registration still stands, and the driver answers for it. */
    context_in_use(&request->context, &request->device);
    native_record(request, &decision->backing);
    return CUDA_SUCCESS;
}

static bool is_worth_rescuing(const struct request *request, const struct decision *decision)
{
    if (decision->answer != CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED)
        return is_refusal(decision->answer);
    return neighbours_exist(request) && !driver_pointer_facts(request->host).type &&
           !driver_pointer_facts(request->host + request->size - 1).type;
}

CUresult choose_backing(struct request *request, struct original original,
                        struct decision *decision)
{
    bool from_allocator = !(request->flags & CU_MEMHOSTREGISTER_IOMEMORY) &&
                          same_address_owns(request->host, request->size);
    CUresult result;

    *decision = (struct decision){.answer = CUDA_ERROR_NOT_SUPPORTED};
    if (!from_allocator && strategy_is_allowed(BY_NATIVE)) {
        result = ask_driver(request, original, decision);
        if (!result || strategy_forced() || !is_worth_rescuing(request, decision))
            return result;
    }
    if ((result = context_in_use(&request->context, &request->device)))
        return decline(decision, "there is no context", result);
    if ((result = block_probe_capture(request->context)))
        return decline(decision, "a stream is being captured", result);
    if (from_allocator) {
        request->memory = (struct memory){MEMORY_PRIVATE, true};
        return attempt(BY_SAME_ADDRESS, request, decision) ? CUDA_SUCCESS
                                                           : CUDA_ERROR_OUT_OF_MEMORY;
    }

    ENTER(scope, request->context);
    if (scope.failure)
        return decline(decision, "its context cannot be entered", scope.failure);
    return rescue(request, decision);
}
