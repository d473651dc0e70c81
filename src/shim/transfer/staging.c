/*
 * Copies of `pageable` ranges. The driver reads or writes pageable memory when it is called, not
 * when the stream gets there. So on a busy stream a copy has two halves: the GPU's goes to or from
 * a pinned buffer, and the CPU's is a host step.
 *
 * A buffer stays with one stream until that is drained, so the stream's own order makes reuse safe.
 * LOCK_TIMELINES guards a stream's list of them.
 */
#include "os/fault.h"
#include "os/lifecycle.h"
#include "os/lock.h"
#include "os/pages.h"
#include "report/report.h"
#include "shim/gpu/poll.h"
#include "shim/order/host_function.h"
#include "shim/order/stream_order.h"
#include "shim/pinned/pool.h"
#include "shim/transfer/part.h"
#include "shim/transfer/submit.h"
#include "util/log.h"
#include "util/page_mark.h"
#include "util/size.h"

#include <stdlib.h>
#include <unistd.h>

/* Of the budget, for threads that take a buffer at the same moment. */
#define SLACK MIB

enum {
    FEW_STREAMS = 32,
    FEW_STEPS = 8,
    MOST_PARTS = 32, /* with the steps that are safe, fewer than a stream takes */
    NAP_MICROSECONDS = 20,
    MILLISECOND = 1000000
};

struct buffer {
    struct on_drained action;
    struct lease lease;
    atomic_bool open; /* a thread is queueing a copy through it */
};

NOT_INHERITED static struct {
    atomic_size_t buffers;
    _Atomic(const struct timeline *)
        stuck; /* waited for in vain, and no step has run there since */
} state;

/* The ticket of this thread's last upload, if nothing but uploads was ahead of it. */
static THREAD_LOCAL uint64_t run_ticket;

static void give_back(struct on_drained *action)
{
    struct buffer *buffer = CONTAINER_OF(action, struct buffer, action);
    size_t charge = buffer->lease.block->size;

    pool_give(&buffer->lease);
    block_budget_charge(-(ptrdiff_t)charge);
    state.buffers--;
    free(buffer);
}

static struct buffer *open_own(const struct timeline *timeline, size_t size)
{
    struct on_drained *action;
    HOLD(LOCK_TIMELINES);

    LIST_FOREACH (action, &timeline->on_drained, link) {
        struct buffer *buffer = CONTAINER_OF(action, struct buffer, action);
        if (action->run == give_back && buffer->lease.size >= size &&
            !atomic_exchange(&buffer->open, true))
            return buffer;
    }
    return NULL;
}

/*
 * A share of what is left that falls with the number of streams, so that hundreds can have one.
 * Powers of two, so that one stream's buffer fits the next. 0 if there is no room for a page.
 */
static size_t size_within_budget(size_t wanted)
{
    size_t left = block_budget_left();
    size_t most = left / (state.buffers + 2);
    size_t size = page_size();

    while (size < wanted && 2 * size <= most)
        size *= 2;
    return left >= size + SLACK ? size : 0;
}

/* It may have fewer bytes than are wanted. NULL if there is no memory for one. */
static struct buffer *buffer_open(struct timeline *timeline, size_t wanted)
{
    CUcontext context = timeline->id.context;
    struct buffer *buffer = open_own(timeline, wanted);

    if (buffer)
        return buffer;
    /* Drained streams give their buffers back. poll_if_crowded finds them among many. */
    if (state.buffers && timelines.busy < FEW_STREAMS)
        poll_timelines();

    size_t size = size_within_budget(wanted);
    if ((buffer = open_own(timeline, size)) || !(buffer = malloc(sizeof *buffer)))
        return buffer;
    *buffer = (struct buffer){.action.run = give_back, .open = true};
    if (!pool_take_idle(context, wanted, &buffer->lease) &&
        !pool_take_idle(context, max_size(size, 1), &buffer->lease) &&
        (!size || pool_take_plain(context, size, &buffer->lease))) {
        free(buffer);
        return NULL;
    }
    block_budget_charge((ptrdiff_t)buffer->lease.block->size);
    state.buffers++;
    timeline_defer(timeline, &buffer->action);
    return buffer;
}

static void buffer_close(struct buffer *const *buffer)
{
    if (*buffer)
        (*buffer)->open = false;
}

#define CLOSED_ON_RETURN __attribute__((cleanup(buffer_close)))

struct cpu_half {
    struct box box;
    enum side side; /* the range's */
    unsigned promotions;
    const struct timeline *timeline;
    bool in_second_mapping;
    uintptr_t lost; /* the first address that could not be served */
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

/* Pinned memory may fault on the unaligned accesses that memcpy makes. */
static void copy_aligned(void *box)
{
    each_row(box, copy_bytes);
}

static size_t room_in_page(void *data, enum side side, uintptr_t address)
{
    const struct cpu_half *half = data;

    return side == half->side ? page_down(address) + page_size() - address : SIZE_MAX - 1;
}

/* A program may free registered memory while a copy is queued. The pages that remain are served. */
static CUresult copy_own_pages(void *data, const struct box *part)
{
    struct cpu_half *half = data;
    struct box box = *part;
    struct fault fault;
    uintptr_t first;
    size_t size;

    box_extent(&box, half->side, &first, &size);
    if ((half->in_second_mapping || page_mark_intact(first, size) == size) &&
        (fault_try(copy_fast, &box, &fault) || fault_try(copy_aligned, &box, &fault)))
        return CUDA_SUCCESS;
    if (size > room_in_page(half, half->side, first))
        return box_split(&box, &(struct splitter){room_in_page, copy_own_pages, half});
    half->lost = half->lost ? half->lost : first;
    return CUDA_SUCCESS;
}

static void copy_on_cpu(void *data)
{
    struct cpu_half *half = data;
    struct fault_scope scope;

    half->lost = 0;
    fault_scope_open(&scope);
    copy_own_pages(half, &half->box);
    fault_scope_close(&scope);
    if (!half->lost)
        return;
    report_count(COUNT_lost_writes, 1);
    log_notice(NOTICE_DATA_LOST,
               "a copy lost data at %#zx: the memory was unmapped or protected while registered; "
               "unregister it first",
               (size_t)half->lost);
}

/* A range that was promoted in the meantime may be mirrored. */
static void run_step(void *data)
{
    struct cpu_half *half = data;

    if (half->promotions == registry_promotions())
        copy_on_cpu(half);
    if (half->promotions != registry_promotions())
        host_function_run(copy_on_cpu, half);
    if (state.stuck == half->timeline)
        state.stuck = NULL;
}

struct staged {
    const struct submission *submission;
    struct buffer *buffer;
};

static size_t room_in_buffer(void *data, enum side side, uintptr_t address)
{
    const struct staged *staged = data;

    (void)address;
    return side == staged->submission->transfer->cpu_side ? staged->buffer->lease.size
                                                          : SIZE_MAX - 1;
}

/* The buffer takes the layout of the pageable end, so one box describes both halves. */
static CUresult queue_halves(void *data, const struct box *part)
{
    const struct staged *staged = data;
    struct buffer *buffer = staged->buffer;
    struct work *work = staged->submission->work;
    enum side side = staged->submission->transfer->cpu_side;
    const struct range *range = staged->submission->transfer->ends[side].range;
    uintptr_t shift = range->second_mapping ? range->second_mapping - range->host : 0;
    struct cpu_half on_cpu = {*part, side, registry_promotions(), work->timeline, shift != 0, 0};
    struct box on_gpu = *part;
    CUresult result;

    on_gpu.ends[side].type = CU_MEMORYTYPE_HOST;
    on_gpu.ends[side].address = buffer->lease.host;
    on_cpu.box.ends[side].address += shift;
    on_cpu.box.ends[side == FROM ? TO : FROM] = on_gpu.ends[side];

    report_count(side == FROM ? COUNT_pinned_bytes_written : COUNT_pinned_bytes_read,
                 box_bytes(part));
    if (side == TO && (result = part_queue(work->stream, &on_gpu)))
        return result;
    result = host_step_queue(work->timeline, run_step, &on_cpu, sizeof on_cpu);
    return result || side == TO ? result : part_queue(work->stream, &on_gpu);
}

static CUresult stage(const struct submission *submission, struct buffer *buffer)
{
    const struct transfer *transfer = submission->transfer;
    struct staged staged = {submission, buffer};
    CUresult result = buffer ? transfer_check_whole(transfer) : CUDA_ERROR_OUT_OF_MEMORY;

    if (result)
        return result;
    report_count(COUNT_staged_copies, 1);
    submission->work->partly_queued = true;
    return box_split(&transfer->box, &(struct splitter){room_in_buffer, queue_halves, &staged});
}

/* For a copy whose turn has come. The driver would write to whatever is at the address now. */
static CUresult submit_now(const struct submission *submission)
{
    const struct transfer_end *to = &submission->transfer->ends[TO];

    if (submission->transfer->cpu_side != TO || page_mark_intact(to->first, to->size) == to->size)
        return submit_to_driver(submission);

    struct buffer *buffer CLOSED_ON_RETURN = buffer_open(submission->work->timeline, to->size);
    CUresult result = stage(submission, buffer);
    return result ? result : stream_wait(submission->work->stream);
}

static CUresult submit_after_waiting(const struct submission *submission)
{
    CUresult result = submit_await(submission->work->stream);

    return result ? result : submit_now(submission);
}

/* Waits for as long as the stream's steps keep ending, each within the patience. */
static bool drains(const struct timeline *timeline, uint64_t patience)
{
    uint64_t deadline = 0;

    for (int left = -1; !stream_is_idle(timeline->id.handle); usleep(NAP_MICROSECONDS)) {
        int steps = order_of(timeline)->host_steps;
        if (left < 0 || steps < left)
            deadline = nanoseconds() + patience;
        else if (nanoseconds() > deadline)
            return false;
        left = steps;
    }
    return true;
}

/*
 * A step is slower than the driver's own copy, and can hang the program (order/host_function.h).
 * But waiting can hang it too, if the stream waits for this thread; and a promoted range is
 * uncached on a Nano. So the caller waits for a stream that moves, and promotes beside one that
 * does not. True if the stream has become idle; else `*result` is the copy's.
 */
static bool await_or_stage(struct submission *submission, CUresult *result)
{
    const struct transfer_end *end = &submission->transfer->ends[submission->transfer->cpu_side];
    struct timeline *timeline = submission->work->timeline;
    const struct timeline *stuck = state.stuck;
    bool may_promote = submission->may_promote && end->range->backing->promotable;

    *result = SUBMIT_AFTER_PROMOTION;
    submission->need = NEED_PINNED_BESIDE_CALLBACK;
    if (may_promote && host_function_ever_queued)
        return false;

    struct buffer *buffer CLOSED_ON_RETURN = buffer_open(timeline, end->size);
    bool safe =
        buffer && end->size / buffer->lease.size <= MOST_PARTS && host_step_is_safe(timeline);
    if (safe && order_of(timeline)->host_steps >= FEW_STEPS && drains(timeline, MILLISECOND))
        return true;
    if (!safe && (!stuck || !order_of(stuck)->host_steps)) {
        if (drains(timeline, (uint64_t)(may_promote ? 100 : 1000) * MILLISECOND))
            return true;
        state.stuck = timeline;
    }
    submission->need = NEED_PINNED_BEHIND_COPIES;
    if (safe || !may_promote)
        *result = buffer ? stage(submission, buffer) : submit_after_waiting(submission);
    return false;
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

/* Of the work that the stream's next operation waits for. A blocking one waits for others too. */
static uint64_t last_ticket(const struct timeline *timeline)
{
    return stream_is_blocking(timeline->id.handle) ? timelines.clock : timeline->queued;
}

CUresult submit_pageable(struct submission *submission)
{
    const struct transfer *transfer = submission->transfer;
    struct timeline *timeline = submission->work->timeline;

    if (!ends_are_mapped(transfer))
        return CUDA_ERROR_INVALID_VALUE;
    if (!timeline)
        return submit_to_driver(submission);
    if (submission->blocking || transfer_stays_on_host(transfer))
        return submit_after_waiting(submission);

    /* An upload returns while the stream is still busy with it, but holds no later copy back. */
    uint64_t ahead = last_ticket(timeline);
    bool in_run = ahead && ahead == run_ticket && ahead == timeline->queued;
    CUresult result;
    if (!in_run && !stream_is_idle(submission->work->stream) &&
        !await_or_stage(submission, &result))
        return result;

    result = submit_now(submission);
    uint64_t next = timelines.clock + 1;
    run_ticket = !result && last_ticket(timeline) == ahead ? next : 0;
    return result;
}
