#include "shim/transfer/submit.h"

#include "os/lock.h"
#include "shim/gpu/timeline.h"
#include "shim/pinned/block.h"
#include "shim/pinned/scratch.h"
#include "shim/transfer/part.h"
#include "util/size.h"

struct sequence {
    const struct work *work;
    bool at_first_upload;
};

/* An event would not do, and a host function could be stuck behind a callback of the program's. */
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

CUresult submit_open(const struct submission *submission)
{
    return submission->transfer->cpu_side == SIDES ? submit_to_driver(submission)
                                                   : submit_pageable(submission);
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

static CUresult submit_rescued(struct work *work, void *data)
{
    DEFER_CANCELLATION();
    struct submission *submission = data;

    submission->work = work;

    CUresult result = submit_open(submission);
    if (!result && submission->blocking && wants_synchronous_memops(submission->transfer))
        result = stream_wait(work->stream);
    return result ? result : transfer_touched(submission->transfer, work);
}

CUresult submit_box(const struct box *box, struct queue queue, part_fn *reissue, void *data)
{
    bool capturing = !queue.blocking && stream_is_capturing(queue.stream);
    struct transfer transfer;
    CUresult result = transfer_prepare(box, capturing);

    if (result || (result = transfer_open(&transfer, box, false)))
        return result;

    /* With no news yet, the copy itself may make some. */
    bool has_news = !capturing && work_has_news();
    bool waits = has_news && tells_the_host(&transfer, queue);
    if (has_news && runs_into_range(&transfer, queue))
        result = submit_await(queue.stream);
    if (!result)
        result =
            transfer_is_rescued(&transfer)
                ? work_queue(queue.stream, WORK_PLAIN, submit_rescued,
                             &(struct submission){&transfer, NULL, queue.blocking, reissue, data})
                : reissue(data, box);

    if (!has_news && !capturing && work_has_news())
        waits = tells_the_host(&transfer, queue);
    transfer_close(&transfer);
    if (waits && !result)
        work_awaited();
    return result;
}
