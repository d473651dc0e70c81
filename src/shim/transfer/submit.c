#include "shim/transfer/submit.h"

#include "os/lock.h"
#include "shim/gpu/timeline.h"
#include "shim/pinned/block.h"
#include "shim/pinned/scratch.h"
#include "shim/transfer/part.h"
#include "util/size.h"

/* A flag for the host may come in a small record. One for a kernel is a word. */
enum {
    LARGEST_HOST_FLAG = 256,
    LARGEST_GPU_FLAG = 8
};

struct sequence {
    const struct work *work;
    bool at_first_upload;
};

/* Puts a memset on the stream: the driver still takes one with only an event for empty. */
static CUresult occupy(const struct timeline *timeline)
{
    uintptr_t scratch;
    CUresult result = scratch_get(timeline->id.context, &scratch);

    return result ? result
                  : DRIVER(MemsetD8Async, block_device_address(scratch), 0, 1, timeline->id.handle);
}

/*
 * On an empty stream the driver reads a small source at once, even if the legacy stream's rule
 * makes the copy wait. So the small first part of a large upload must not find its stream empty.
 */
static CUresult submit_next_part(void *data, const struct box *part)
{
    struct sequence *sequence = data;
    const struct work *work = sequence->work;
    bool read_early = sequence->at_first_upload && box_bytes(part) < MIB && work->timeline &&
                      stream_is_blocking(work->stream) && !stream_is_idle(work->stream);
    CUresult result = read_early ? occupy(work->timeline) : CUDA_SUCCESS;

    sequence->at_first_upload = false;
    return result ? result : part_queue(work->stream, part);
}

CUresult submit_await(CUstream stream)
{
    CUresult result = stream_wait(stream);

    work_awaited();
    return result;
}

CUresult submit_to_driver(const struct submission *submission)
{
    const struct transfer *transfer = submission->transfer;
    struct work *work = submission->work;
    struct sequence sequence = {work, transfer->ends[FROM].range != NULL};
    struct box one;

    transfer_touches(transfer, work);
    if (submission->reissue && transfer_as_one(transfer, &one))
        return submission->reissue(submission->data, &one);

    CUresult result = transfer_check_whole(transfer);
    if (result)
        return result;
    work->partly_queued = true;
    /* One wait for all the parts: a wait for each would leave the bus idle between them. */
    result = transfer_in_parts(transfer, submit_next_part, &sequence);
    if (submission->blocking) {
        CUresult waited = submit_await(work->stream);
        result = result ? result : waited;
    }
    return result;
}

/* Whether the copy is finished when the call returns, as one to unregistered memory is too. */
static bool tells_the_host(const struct transfer *transfer, struct queue queue)
{
    const struct operand *to = &transfer->box.ends[TO];

    return queue.blocking || transfer_stays_on_host(transfer) ||
           (!transfer->ends[TO].range && operand_is_memory(to) &&
            to->type != CU_MEMORYTYPE_DEVICE &&
            !driver_pointer_facts(transfer->ends[TO].first).type);
}

/* A copy that starts outside a range and runs into it is a pageable one: the CPU does that end. */
static bool runs_into_range(const struct transfer *transfer, struct queue queue)
{
    for (enum side side = queue.blocking ? FROM : TO; side < SIDES; side++) {
        const struct transfer_end *end = &transfer->ends[side];
        if (!end->range &&
            table_peek_overlap(end->first, end->first + end->size).what == RANGE_RESCUED)
            return true;
    }
    return false;
}

static bool wants_synchronous_memops(const struct transfer *transfer)
{
    for (enum side side = FROM; side < SIDES; side++)
        if (transfer->ends[side].range && transfer->ends[side].range->sync_memops)
            return true;
    return false;
}

static CUresult queue_transfer(struct work *work, void *data)
{
    DEFER_CANCELLATION();
    struct submission *submission = data;
    const struct transfer *transfer = submission->transfer;

    if (submission->reissue && !transfer_is_rescued(transfer))
        return submission->reissue(submission->data, &transfer->box);
    submission->work = work;

    CUresult result =
        transfer->cpu_side == SIDES ? submit_to_driver(submission) : submit_pageable(submission);
    if (!result && submission->blocking && wants_synchronous_memops(transfer))
        result = stream_wait(work->stream);
    return result ? result : transfer_touched(transfer, work);
}

enum work_kind submit_kind_of(const struct box *box)
{
    const struct operand *to = &box->ends[TO];

    if (box_is_empty(box) || box_bytes(box) > LARGEST_HOST_FLAG || !operand_is_memory(to) ||
        !work_has_news())
        return WORK_PLAIN;
    if (table_peek(to->address).what == RANGE_RESCUED ||
        driver_pointer_facts(to->address).type == CU_MEMORYTYPE_HOST)
        return WORK_FLAG;
    return box_bytes(box) <= LARGEST_GPU_FLAG && to->type != CU_MEMORYTYPE_HOST ? WORK_FLAG_FOR_GPU
                                                                                : WORK_PLAIN;
}

static CUresult submit_transfer(struct submission *submission, struct work work)
{
    const struct transfer *transfer = submission->transfer;
    struct queue queue = {work.stream, submission->blocking};
    enum work_kind kind = work.captured ? WORK_PLAIN : submit_kind_of(&transfer->box);
    CUresult result = CUDA_SUCCESS;

    /* Also if the copy is none of ours: it stands between the blocking streams. */
    if (work.stream == CU_STREAM_LEGACY)
        work_joins_streams();
    if (!work.captured && work_has_news() && runs_into_range(transfer, queue))
        result = submit_await(queue.stream);
    if (result)
        return result;
    return submission->reissue && !transfer_is_rescued(transfer) && kind == WORK_PLAIN
               ? submission->reissue(submission->data, &transfer->box)
               : work_submit(&work, kind, queue_transfer, submission);
}

CUresult submit_box(const struct box *box, struct queue queue, part_fn *reissue, void *data)
{
    struct work work = work_on(queue.stream);
    struct transfer transfer;
    struct submission submission = {&transfer, NULL, queue.blocking, reissue, data, true, 0};
    CUresult result = transfer_prepare(box, work.captured && !queue.blocking);

    while (!result && !(result = transfer_open(&transfer, box, false))) {
        result = submit_transfer(&submission, work);

        bool waited =
            !result && !work.captured && work_has_news() && tells_the_host(&transfer, queue);
        transfer_close(&transfer);
        if (waited)
            work_awaited();
        if (result != SUBMIT_AFTER_PROMOTION)
            break;
        /* A range that cannot be promoted is staged after all. */
        registry_promote(transfer.ends[transfer.cpu_side].first, submission.need);
        submission.may_promote = false;
        result = CUDA_SUCCESS;
    }
    return result;
}
