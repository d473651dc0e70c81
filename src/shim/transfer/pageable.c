/*
 * Copies of pageable memory. The driver makes those when it is called, not when the stream gets
 * there. So on a busy stream they go through a staging buffer, which a host step fills or empties.
 */
#include "os/fault.h"
#include "os/pages.h"
#include "report/report.h"
#include "shim/gpu/poll.h"
#include "shim/order/host_function.h"
#include "shim/order/host_step.h"
#include "shim/transfer/part.h"
#include "shim/transfer/staging_buffer.h"
#include "shim/transfer/submit.h"
#include "util/log.h"
#include "util/size.h"

struct cpu_step {
    struct box box;
    unsigned promotions;
};

struct staged {
    const struct transfer *transfer;
    const struct lease *buffer;
    struct timeline *timeline;
};

static void each_row(const struct box *box, void (*copy)(uintptr_t to, uintptr_t from, size_t size))
{
    const struct operand *to = &box->ends[TO];
    const struct operand *from = &box->ends[FROM];

    for (size_t z = 0; z < box->depth; z++)
        for (size_t y = 0; y < box->height; y++)
            copy(to->address + (z * to->rows + y) * to->pitch,
                 from->address + (z * from->rows + y) * from->pitch, box->width);
}

UNCHECKED static void copy_bytes(uintptr_t to, uintptr_t from, size_t size)
{
    for (size_t i = 0; i < size; i++)
        *(volatile char *)(to + i) = *(const volatile char *)(from + i);
}

static void copy_fast(void *box)
{
    each_row(box, pages_copy);
}

static void copy_aligned(void *box)
{
    each_row(box, copy_bytes);
}

/*
 * A program may free registered memory while a copy from it is queued, and pinned memory may fault
 * on the unaligned accesses that memcpy makes.
 */
static void copy_guarded(void *box)
{
    struct fault_scope scope;
    struct fault fault;

    fault_scope_open(&scope);
    if (!fault_try(copy_fast, box, &fault) && !fault_try(copy_aligned, box, &fault))
        log_range(LOG_ERROR, fault.address, 1,
                  "a queued copy stopped here: the page is unmapped or protected");
    fault_scope_close(&scope);
}

/* A range that was promoted in the meantime may be mirrored. */
static void run_cpu_step(void *data)
{
    struct cpu_step *step = data;

    if (step->promotions == registry_promotions())
        copy_guarded(&step->box);
    if (step->promotions != registry_promotions())
        host_function_run(copy_guarded, &step->box);
}

static CUresult queue_cpu_step(struct timeline *timeline, const struct box *box)
{
    struct cpu_step step = {*box, registry_promotions()};

    _Static_assert(sizeof step <= STEP_DATA_WORDS * sizeof(uint64_t), "it must fit a mailbox");
    return host_step_queue(timeline, run_cpu_step, &step, sizeof step);
}

static size_t room(void *data, enum side side, uintptr_t address)
{
    const struct staged *staged = data;

    (void)address;
    return side == staged->transfer->cpu_side ? staged->buffer->size : SIZE_MAX - 1;
}

/* The buffer takes the layout of the pageable end, so one box describes both steps. */
static CUresult queue_steps(void *data, const struct box *part)
{
    const struct staged *staged = data;
    struct timeline *timeline = staged->timeline;
    enum side side = staged->transfer->cpu_side;
    struct box on_cpu = *part;
    struct box on_gpu = *part;

    on_gpu.ends[side].type = CU_MEMORYTYPE_HOST;
    on_gpu.ends[side].address = staged->buffer->host;
    on_cpu.ends[side == FROM ? TO : FROM] = on_gpu.ends[side];

    report_count(side == FROM ? COUNT_pinned_bytes_written : COUNT_pinned_bytes_read,
                 box_bytes(part));
    CUresult result =
        side == FROM ? queue_cpu_step(timeline, &on_cpu) : part_queue(timeline->id.handle, &on_gpu);
    if (result)
        return result;
    return side == FROM ? part_queue(timeline->id.handle, &on_gpu)
                        : queue_cpu_step(timeline, &on_cpu);
}

static CUresult submit_after_waiting(const struct submission *submission)
{
    CUresult result = submit_await(submission->work->stream);

    return result ? result : submit_to_driver(submission);
}

static CUresult submit_staged(const struct submission *submission)
{
    const struct transfer *transfer = submission->transfer;
    struct work *work = submission->work;
    struct staged staged = {.transfer = transfer, .timeline = work->timeline};
    CUresult result = transfer_check_whole(transfer);

    if (result)
        return result;
    result = staging_open(work->timeline, transfer->ends[transfer->cpu_side].size, &staged.buffer);
    if (result && !stream_is_idle(work->stream))
        return result;
    if (!staged.buffer)
        return submit_after_waiting(submission);

    report_count(COUNT_staged_copies, 1);
    work->partly_queued = true;
    result = box_split(&transfer->box, &(struct splitter){room, queue_steps, &staged});
    staging_close(staged.buffer);
    return result;
}

/* The driver would read unmapped pageable memory with the CPU, and crash. */
static bool ends_are_mapped(const struct transfer *transfer)
{
    for (const struct transfer_end *end = transfer->ends; end < transfer->ends + SIDES; end++)
        if (end->range && end->range->backing->strategy->copying == COPIED_BY_CPU &&
            !pages_are_mapped(end->first, end->first + end->size))
            return false;
    return true;
}

CUresult submit_pageable(const struct submission *submission)
{
    const struct transfer *transfer = submission->transfer;
    struct timeline *timeline = submission->work->timeline;

    if (!ends_are_mapped(transfer))
        return CUDA_ERROR_INVALID_VALUE;
    if (!timeline)
        return submit_to_driver(submission);
    if (submission->blocking || transfer_stays_on_host(transfer))
        return submit_after_waiting(submission);
    return stream_is_idle(submission->work->stream) ? submit_to_driver(submission)
                                                    : submit_staged(submission);
}
