#include "shim/transfer/submit.h"

#include "os/pages.h"
#include "shim/gpu/work.h"
#include "shim/mirror/coherence.h"
#include "util/lock.h"
#include "util/size.h"

enum {
    LONGEST_PATIENCE_NS = 300000,
    BYTES_PER_NS_OF_PATIENCE = 64
};

static CUresult queue_memset(const struct box *part, CUstream stream)
{
    CUDA_MEMSET_NODE_PARAMS p = box_to_memset(part);

    if (p.height == 1 && p.elementSize == 1)
        return DRIVER(MemsetD8Async, p.dst, (unsigned char)p.value, p.width, stream);
    if (p.height == 1 && p.elementSize == 2)
        return DRIVER(MemsetD16Async, p.dst, (unsigned short)p.value, p.width, stream);
    if (p.height == 1)
        return DRIVER(MemsetD32Async, p.dst, p.value, p.width, stream);
    if (p.elementSize == 1)
        return DRIVER(MemsetD2D8Async, p.dst, p.pitch, (unsigned char)p.value, p.width, p.height,
                      stream);
    if (p.elementSize == 2)
        return DRIVER(MemsetD2D16Async, p.dst, p.pitch, (unsigned short)p.value, p.width, p.height,
                      stream);
    return DRIVER(MemsetD2D32Async, p.dst, p.pitch, p.value, p.width, p.height, stream);
}

/* The typed calls, where they fit, keep the driver's check of what each pointer is. */
static CUresult queue_linear(const struct box *part, CUstream stream)
{
    const struct operand *to = &part->ends[TO];
    const struct operand *from = &part->ends[FROM];

    if (to->type == CU_MEMORYTYPE_DEVICE && from->type == CU_MEMORYTYPE_HOST)
        return DRIVER(MemcpyHtoDAsync, to->address, (void *)from->address, part->width, stream);
    if (to->type == CU_MEMORYTYPE_HOST && from->type == CU_MEMORYTYPE_DEVICE)
        return DRIVER(MemcpyDtoHAsync, (void *)to->address, from->address, part->width, stream);
    if (to->type != CU_MEMORYTYPE_DEVICE || from->type != CU_MEMORYTYPE_DEVICE)
        return DRIVER(MemcpyAsync, to->address, from->address, part->width, stream);
    if (to->context && from->context)
        return DRIVER(MemcpyPeerAsync, to->address, to->context, from->address, from->context,
                      part->width, stream);
    return DRIVER(MemcpyDtoDAsync, to->address, from->address, part->width, stream);
}

static bool is_linear(const struct box *part)
{
    return part->height == 1 && part->depth == 1 && operand_is_memory(&part->ends[FROM]) &&
           operand_is_memory(&part->ends[TO]);
}

CUDA_MEMCPY3D part_as_3d(const struct box *part)
{
    CUDA_MEMCPY3D copy = {0};
    struct box box = *part;

    /* Only a copy with no pitches at all counts as linear, and can be updated in a graph. */
    for (struct operand *end = box.ends; end < box.ends + SIDES && box.depth == 1; end++) {
        end->rows = is_linear(part) ? 0 : box.height;
        if (box.height == 1)
            end->pitch = is_linear(part) ? 0 : box.width;
    }
    box_to_3d(&box, &copy);
    return copy;
}

CUresult submit_part(CUstream stream, const struct box *part)
{
    if (box_is_memset(part))
        return queue_memset(part, stream);
    if (is_linear(part))
        return queue_linear(part, stream);

    CUDA_MEMCPY3D copy = part_as_3d(part);
    return copy.srcContext || copy.dstContext ? DRIVER(Memcpy3DPeerAsync, &copy, stream)
                                              : DRIVER(Memcpy3DAsync, &copy, stream);
}

struct sequence {
    CUstream stream;
    bool at_first_upload;
};

static void do_nothing(void *unused)
{
    (void)unused;
}

/*
 * On an empty stream the driver reads a small source at once, even if the legacy stream's rule
 * makes the copy wait. So the small first part of a large upload must not find its stream empty.
 */
static CUresult submit_next_part(void *data, const struct box *part)
{
    struct sequence *sequence = data;
    CUstream stream = sequence->stream;
    bool read_early = sequence->at_first_upload && box_bytes(part) < MIB &&
                      !stream_is_capturing(stream) && stream_is_blocking(stream) &&
                      !stream_is_idle(stream);
    CUresult result = read_early ? DRIVER(LaunchHostFunc, stream, do_nothing, NULL) : CUDA_SUCCESS;

    sequence->at_first_upload = false;
    return result ? result : submit_part(stream, part);
}

/*
 * The driver's pageable copy returns with its last few microseconds of work still queued. A moment
 * that is small beside the next copy lets that one go the same, faster way.
 */
static bool is_soon_idle(CUstream stream, size_t bytes)
{
    uint64_t deadline =
        nanoseconds() + min_size(bytes / BYTES_PER_NS_OF_PATIENCE, LONGEST_PATIENCE_NS);

    while (!stream_is_idle(stream))
        if (nanoseconds() >= deadline)
            return false;
    return true;
}

/* The driver would read unmapped pageable memory with the CPU, and crash. */
static bool pageable_ends_are_mapped(const struct transfer *transfer)
{
    for (enum side side = FROM; side < SIDES; side++) {
        const struct held *end = &transfer->ends[side];
        if (transfer_is_pageable(transfer, side) &&
            !pages_are_mapped(end->first, end->first + end->size))
            return false;
    }
    return true;
}

/* The driver makes every copy from host memory to host memory a blocking one. */
static bool stays_on_host(const struct transfer *transfer)
{
    for (enum side side = FROM; side < SIDES; side++) {
        const struct held *end = &transfer->ends[side];
        if (!end->range && (!operand_is_memory(&transfer->box.ends[side]) ||
                            driver_pointer_facts(end->first).type == CU_MEMORYTYPE_DEVICE))
            return false;
    }
    return true;
}

static CUresult synchronize(CUstream stream)
{
    CUresult result = stream_wait(stream);

    queue_awaited();
    return result;
}

static CUresult submit_transfer(struct transfer *transfer, struct queue queue, part_fn *reissue,
                                void *data)
{
    const struct box *box = &transfer->box;
    bool pageable = transfer_is_pageable(transfer, FROM) || transfer_is_pageable(transfer, TO);
    struct sequence sequence = {queue.stream, transfer->ends[FROM].range != NULL};
    bool staged = false;
    CUresult result = CUDA_SUCCESS;
    struct box one;

    if (pageable && !pageable_ends_are_mapped(transfer))
        return CUDA_ERROR_INVALID_VALUE;
    /* The driver reads a pageable source when it is called, not when the stream gets there. */
    if (pageable && !stream_is_capturing(queue.stream)) {
        if (queue.blocking || stays_on_host(transfer))
            result = synchronize(queue.stream);
        else
            staged = !is_soon_idle(queue.stream, box_bytes(box));
    }
    if (result)
        return result;

    transfer_before(transfer);
    if (!staged && reissue && transfer_as_one(transfer, &one))
        return reissue(data, &one);
    if ((result = transfer_check_whole(transfer)))
        return result;
    if (staged)
        return submit_staged(transfer, queue.stream);
    /* One wait for all the parts: a wait for each would leave the bus idle between them. */
    result = transfer_in_parts(transfer, submit_next_part, &sequence);
    if (queue.blocking) {
        CUresult waited = synchronize(queue.stream);
        result = result ? result : waited;
    }
    return result;
}

CUresult submit_apart(struct transfer *transfer, struct queue queue)
{
    return submit_transfer(transfer, queue, NULL, NULL);
}

/* Whether the copy is finished when the call returns, as one to unregistered memory is too. */
static bool tells_the_host(const struct transfer *transfer, struct queue queue)
{
    const struct operand *to = &transfer->box.ends[TO];

    if (queue.blocking || !coherence_is_exposed())
        return queue.blocking;
    return stays_on_host(transfer) || (!transfer->ends[TO].range && operand_is_memory(to) &&
                                       to->type != CU_MEMORYTYPE_DEVICE &&
                                       !driver_pointer_facts(transfer->ends[TO].first).type);
}

/* A copy that starts outside a range and runs into it is a pageable one: the CPU does that end. */
static bool runs_into_range(const struct transfer *transfer, struct queue queue)
{
    for (enum side side = queue.blocking ? FROM : TO; side < SIDES; side++) {
        const struct held *end = &transfer->ends[side];
        if (!end->range &&
            table_peek_overlap(end->first, end->first + end->size).what == SEEN_RESCUED)
            return true;
    }
    return false;
}

static bool wants_synchronous_memops(const struct transfer *transfer)
{
    for (enum side side = FROM; side < SIDES; side++)
        if (transfer->ends[side].range && LOAD(transfer->ends[side].range->sync_memops))
            return true;
    return false;
}

static CUresult submit_rescued(struct transfer *transfer, struct queue queue, bool capturing,
                               part_fn *reissue, void *data)
{
    DEFER_CANCELLATION();
    struct lane *lane = work_begin(queue.stream);

    if (!lane)
        return CUDA_ERROR_OUT_OF_MEMORY;
    CUresult result = submit_transfer(transfer, queue, reissue, data);
    if (!result && queue.blocking && wants_synchronous_memops(transfer))
        result = stream_wait(queue.stream);
    if (!result && !capturing)
        result = transfer_after(transfer, queue.stream);
    return queue_submitted(lane, result);
}

CUresult submit_box(const struct box *box, struct queue queue, part_fn *reissue, void *data)
{
    bool capturing = !queue.blocking && stream_is_capturing(queue.stream);
    struct transfer transfer;
    CUresult result = transfer_prepare(box, capturing);

    if (result || (result = transfer_open(&transfer, box, false)))
        return result;
    if (!capturing && coherence_is_exposed() && runs_into_range(&transfer, queue))
        result = synchronize(queue.stream);
    if (!result)
        result = transfer_is_rescued(&transfer)
                     ? submit_rescued(&transfer, queue, capturing, reissue, data)
                     : reissue(data, box);

    bool awaited = !result && !capturing && tells_the_host(&transfer, queue);
    transfer_close(&transfer);
    if (awaited)
        queue_awaited();
    return result;
}
