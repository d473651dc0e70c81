#include "shim/registry/choose.h"

#include "shim/alias/alias.h"
#include "shim/gpu/pool.h"
#include "shim/registry/join.h"

#include <stdio.h>

static bool is_automatic(void)
{
    return settings()->strategy == STRATEGY_AUTO;
}

static bool wanted(enum strategy strategy)
{
    return is_automatic() || settings()->strategy == strategy;
}

static bool has(const struct request *request, int attribute, bool otherwise)
{
    return driver_attribute(request->device, attribute, otherwise);
}

/* Where programs may give host addresses to kernels, only a real registration keeps them valid. */
static bool may_stand_in(const struct request *request)
{
    return !settings()->same_address && request->memory.kind != MEMORY_DMA_BUF &&
           (settings()->strategy >= STRATEGY_PAGEABLE ||
            !has(request, CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, true));
}

static CUresult decline(struct decision *decision, const char *reason, CUresult result)
{
    decision->remark = (struct remark){.reason = reason};
    return result;
}

CUresult choose_check_capture(CUcontext context)
{
    CUresult result = capture_any() ? pool_probe_capture(context) : CUDA_SUCCESS;

    return result >= CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED ? result : CUDA_SUCCESS;
}

static void note_if_known(uintptr_t address, void *known)
{
    *(bool *)known |= driver_pointer_facts(address).type != 0;
}

/* Why no driver would take the range at all; or NULL. */
static const char *flaw(struct request *request)
{
    uintptr_t end = request->host + request->size;
    bool known = false;

    note_if_known(request->host, &known);
    note_if_known(end - 1, &known);
    request->memory = memory_inspect(request->host, end, note_if_known, &known);
    /* Our own alias, which a device has kept in place, is no stranger's buffer. */
    if (request->memory.kind == MEMORY_DMA_BUF &&
        alias_can_reclaim(request->host, request->size, request->context))
        request->memory.kind = MEMORY_PRIVATE;
    if (known)
        return "the driver allocated this memory itself";
    if (request->memory.kind == MEMORY_INACCESSIBLE)
        return "part of it is unmapped or inaccessible";
    if ((request->memory.kind == MEMORY_DEVICE) != !!(request->flags & CU_MEMHOSTREGISTER_IOMEMORY))
        return "IOMEMORY is for a device's pages, and only for them";
    return NULL;
}

/* Why no driver would pin it, though it could be copied; or NULL. */
static const char *unpinnable(const struct request *request)
{
    if (request->flags & CU_MEMHOSTREGISTER_READ_ONLY)
        return NULL;
    if (!request->memory.writable)
        return "it is read-only, and READ_ONLY was not given (--copy-only accepts it)";
    if (request->memory.kind == MEMORY_SHARED_DISK)
        return "a disk file's pages cannot be pinned for writing (--copy-only accepts it)";
    return NULL;
}

static bool attempt(backing_create_fn *create, const struct request *request,
                    struct decision *decision)
{
    decision->remark = (struct remark){0};
    return !create(request, &decision->backing, &decision->remark);
}

static void undo(struct decision *decision)
{
    struct backing *backing = decision->backing;

    if (backing->transparent)
        native_unregister(backing->request.host);
    backing->ops->release(backing, ENDING_ORDINARY);
    decision->backing = NULL;
}

static bool try_pieces(const struct request *request, struct decision *decision)
{
    if (!attempt(chunked_create, request, decision))
        return false;
    decision->backing->movable = may_stand_in(request);
    if (decision->backing->device || !(request->flags & CU_MEMHOSTREGISTER_DEVICEMAP))
        return true;
    undo(decision);
    decline(decision, "its pieces are not adjacent on the device", 0);
    return may_stand_in(request) && !is_automatic() && attempt(mapped_create, request, decision);
}

/* The strategies in which the driver pins the program's own pages. */
static bool try_registering(struct request request, struct decision *decision)
{
    if (is_automatic() && !has(&request, CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED, true))
        return decline(decision, "this device registers nothing", false);

    if ((request.flags & CU_MEMHOSTREGISTER_READ_ONLY) && request.memory.writable &&
        !has(&request, CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED, false)) {
        request.flags &= ~(unsigned)CU_MEMHOSTREGISTER_READ_ONLY;
        if (is_automatic() && attempt(native_create, &request, decision)) {
            snprintf(decision->remark.detail, sizeof decision->remark.detail, "without READ_ONLY");
            return true;
        }
    }
    return (wanted(STRATEGY_MERGED) && attempt(merged_create, &request, decision)) ||
           (wanted(STRATEGY_CHUNKED) && try_pieces(&request, decision));
}

static bool try_standing_in(const struct request *request, struct decision *decision)
{
    bool needs_pointer =
        (request->flags & CU_MEMHOSTREGISTER_DEVICEMAP) || settings()->strategy >= STRATEGY_MAPPED;

    return (is_automatic() || settings()->strategy >= STRATEGY_PAGEABLE) && may_stand_in(request) &&
           attempt(needs_pointer ? mapped_create : pageable_create, request, decision);
}

static bool try_copy_only(const struct request *request, struct decision *decision)
{
    if (!settings()->copy_only || settings()->same_address ||
        !attempt(pageable_create, request, decision))
        return false;
    decision->backing->movable = false;
    snprintf(decision->remark.detail, sizeof decision->remark.detail, "for copies only");
    return true;
}

static CUresult rescue(struct request *request, struct decision *decision)
{
    const char *reason = flaw(request);

    if (reason)
        return decline(decision, reason, CUDA_ERROR_INVALID_VALUE);
    if (request->memory.kind == MEMORY_DEVICE)
        return decline(decision, "a device's pages are never replaced", decision->answer);
    if ((reason = unpinnable(request)))
        return try_copy_only(request, decision)
                   ? CUDA_SUCCESS
                   : decline(decision, reason, CUDA_ERROR_INVALID_VALUE);

    bool shares_page = decision->answer == CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
    if (shares_page ? !may_stand_in(request) && attempt(join_create, request, decision)
                    : try_registering(*request, decision))
        return CUDA_SUCCESS;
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
    return join_has_neighbour(request) && !driver_pointer_facts(request->host).type &&
           !driver_pointer_facts(request->host + request->size - 1).type;
}

static CUresult choose(struct request *request, struct original original, struct decision *decision)
{
    bool born_pinned = !(request->flags & CU_MEMHOSTREGISTER_IOMEMORY) &&
                       same_address_owns(request->host, request->size);
    struct visit visit;
    CUresult result;

    if (!born_pinned && wanted(STRATEGY_NATIVE)) {
        result = ask_driver(request, original, decision);
        if (!result || !is_automatic() || !is_worth_rescuing(request, decision))
            return result;
    }
    if ((result = context_in_use(&request->context, &request->device)))
        return decline(decision, "there is no context", result);
    if ((result = choose_check_capture(request->context)))
        return decline(decision, "a stream is being captured", result);
    if (born_pinned) {
        request->memory = (struct memory){MEMORY_PRIVATE, true};
        return attempt(same_address_create, request, decision) ? CUDA_SUCCESS
                                                               : CUDA_ERROR_OUT_OF_MEMORY;
    }

    if ((result = context_enter(request->context, &visit)))
        decline(decision, "its context cannot be entered", result);
    else
        result = rescue(request, decision);
    context_leave(&visit);
    return result;
}

static bool has_equal_addresses(const struct backing *backing)
{
    CUdeviceptr device = backing->device;

    if (backing->transparent)
        DRIVER(MemHostGetDevicePointer, &device, (void *)backing->request.host, 0);
    return device == backing->request.host;
}

CUresult choose_backing(struct request *request, struct original original,
                        struct decision *decision)
{
    *decision = (struct decision){.answer = CUDA_ERROR_NOT_SUPPORTED};

    CUresult result = choose(request, original, decision);
    if (!settings()->same_address)
        return result;
    if (decision->backing && !has_equal_addresses(decision->backing)) {
        undo(decision);
        result = decision->answer ? decision->answer : CUDA_ERROR_NOT_SUPPORTED;
    }
    if (result == CUDA_ERROR_NOT_SUPPORTED)
        return decline(decision,
                       "its host address would not work in a kernel: list its size in "
                       "--same-address, with --same-address-early if it comes before cuInit",
                       result);
    return result;
}
