#include "shim/order/work.h"

#include "shim/gpu/idle_work.h"
#include "shim/gpu/poll.h"
#include "shim/mirror/coherence.h"
#include "shim/mirror/sweep.h"
#include "shim/order/host_function.h"
#include "shim/order/push.h"
#include "shim/order/stream_order.h"
#include "shim/registry/registry.h"

/*
 * Counts the work of all streams that may write a mirror, once the driver has it. Threads can share
 * a stream, so work that is counted any earlier could still slip in behind another thread's pull.
 */
static _Atomic uint64_t writers = 1;

bool work_is_followed(void)
{
    return strategy_may_stand_in(0, true) || table_is_needed();
}

bool work_has_mirrors(void)
{
    return mirror_any();
}

void work_joins_streams(void)
{
    if (mirror_any())
        coherence.joins++;
}

/*
 * What the signaller wrote is pushed behind the wait for it. That stalls the stream, so it is put
 * off for as long as there is no mirror.
 */
static CUresult pay_owed_push(struct timeline *timeline)
{
    struct stream_order *order = order_of(timeline);
    unsigned awaits = order->awaits;
    CUresult result = CUDA_SUCCESS;

    if (order->awaits_paid != awaits && mirror_any() &&
        !(result = host_function_push_in_turn(timeline)))
        order->awaits_paid = awaits;
    return result;
}

/* Signals that follow each other, with no other work anywhere between them, need one pull. */
static CUresult pull_before_signal(struct timeline *timeline)
{
    struct stream_order *order = order_of(timeline);
    uint64_t covered = writers;
    CUresult result = CUDA_SUCCESS;

    if (timelines.busy == 1 && timeline->passed == timeline->queued)
        coherence_pull();
    else if (coherence_is_in_play() && order->pulled_after != covered)
        result = host_function_pull_in_turn(timeline);
    order->pulled_after = result ? 0 : covered;
    return result;
}

static CUresult queue_in_order(struct work *work, enum work_kind kind, work_fn *queue, void *data)
{
    struct timeline *timeline = work->timeline;
    struct stream_order *order = order_of(timeline);
    bool calls_back = kind == WORK_CALLBACK || (kind == WORK_GRAPH && host_function_in_any_graph);
    CUresult result = pay_owed_push(timeline);

    bool signals = kind == WORK_SIGNAL || kind == WORK_FLAG;

    if (result || (signals && (result = pull_before_signal(timeline))))
        return result;

    if (kind == WORK_JOIN || kind == WORK_AWAIT || work->stream == CU_STREAM_LEGACY)
        work_joins_streams();
    if (kind == WORK_KERNEL || kind == WORK_GRAPH)
        push_for_kernel(timeline, work->named);
    if ((kind == WORK_FLAG || kind == WORK_FLAG_FOR_GPU) && timelines.busy > 1)
        push_for_kernel(timeline, NULL);
    if (calls_back) {
        host_function_let_steps_pass(timeline);
        push_make_way_for_callback(timeline);
    }
    /* Before the call: it may block until this very kernel, which polls, has finished. */
    sweep_wake();
    uint64_t before = writers;
    result = queue(work, data);
    if (!signals || writers != before)
        writers++;
    if (result) {
        order->program_callbacks -= calls_back;
        return result;
    }
    if (kind != WORK_AWAIT)
        return CUDA_SUCCESS;
    work->partly_queued = true;
    order->awaits++;
    /* A wait for a captured event has made the stream part of the capture. */
    return stream_is_capturing(work->stream) ? CUDA_SUCCESS : pay_owed_push(timeline);
}

CUresult work_submit(struct work *work, enum work_kind kind, work_fn *queue, void *data)
{
    bool is_kernel = kind == WORK_KERNEL || kind == WORK_GRAPH;

    if (work->captured)
        return queue(work, data);
    if (is_kernel)
        snapshots_refresh();
    if (!(work->timeline = timeline_begin(work->stream, is_kernel)))
        return CUDA_ERROR_OUT_OF_MEMORY;

    struct stream_order *order = order_of(work->timeline);
    CUresult result = queue_in_order(work, kind, queue, data);
    enum work_outcome outcome = result && !work->partly_queued ? WORK_REFUSED : WORK_QUEUED;

    /* A wait for a captured event queues nothing, but makes the stream part of the capture. */
    if (stream_is_capturing(work->stream))
        outcome = work->partly_queued ? WORK_QUEUED_THEN_CAPTURED : WORK_REFUSED;
    if (outcome == WORK_QUEUED && mirror_any() && !order->is_non_blocking)
        order->is_non_blocking = !stream_is_blocking(work->stream);
    timeline_end(work->timeline, is_kernel, outcome);
    /* After a fault in another context, the sweep may have gone back to sleep during the call. */
    sweep_wake();
    poll_if_crowded();
    return result;
}

void work_touches(const struct work *work, struct range *range, size_t offset, size_t size,
                  bool writes)
{
    struct backing *backing = range->backing;

    if (!work->timeline || !backing->strategy->touch)
        return;
    backing->strategy->touch(backing, offset, size, writes);
    if (writes && backing->mirrored)
        writers++; /* and so again when it has been queued */
}

CUresult work_touched(const struct work *work, struct range *range)
{
    struct backing *backing = range->backing;

    /* Queued work uses the present pages, so a promotion must wait for it, and for no other. */
    if (!work->timeline || !backing->strategy->pins_own_pages || !backing->promotable ||
        timeline_branch(work->timeline, backing))
        return CUDA_SUCCESS;
    return stream_wait(work->stream);
}

bool work_has_news(void)
{
    return coherence.gpu_may_write || (coherence_reachable_bytes() && timelines.busy);
}

static void pull_after_wait(const struct stream_id *stream)
{
    /* If everything has finished, this pull is the last until more work is queued. */
    poll_timelines();
    coherence_pull_for(stream);
}

void work_awaited(void)
{
    if (coherence.gpu_may_write)
        pull_after_wait(NULL);
}

static bool may_block_others(const struct timeline *timeline, const void *unused)
{
    (void)unused;
    return !order_of(timeline)->is_non_blocking;
}

/*
 * A blocking stream can be waiting, unseen, for the legacy stream and for any that it waits for.
 * The progress is read last: a timeline that was not found may have closed just now.
 */
static bool tells_nothing_new(struct wait wait)
{
    return wait.stream &&
           (!timeline_any(may_block_others, NULL) || !stream_is_blocking(wait.stream)) &&
           coherence.pulled_at == timelines.progress;
}

CUresult work_wait(struct wait wait, struct original original)
{
    uint64_t ticket = timelines.clock;
    CUresult result = original.call(original.data);

    if (!result && wait.stream && timelines.busy)
        timeline_passed(stream_name(wait.stream), ticket, false);
    if (!result && wait.whole_context && timelines.busy &&
        (wait.context || (wait.context = context_current())))
        timeline_passed((struct stream_id){.context = wait.context}, ticket, false);
    if (!result && wait.blocks)
        push_host_has_waited();
    if (!result && coherence.in_gpu_use && !tells_nothing_new(wait)) {
        /* A wait for the legacy stream is one for every blocking stream. */
        struct stream_id stream = stream_name(wait.stream);
        pull_after_wait(wait.stream && wait.stream != CU_STREAM_LEGACY ? &stream : NULL);
    }

    if (!result && wait.blocks) {
        idle_work_run_if_idle();
        registry_alias_lasting();
    }
    return result;
}
