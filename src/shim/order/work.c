#include "shim/order/work.h"

#include "os/fault.h"
#include "shim/gpu/idle_work.h"
#include "shim/gpu/poll.h"
#include "shim/mirror/coherence.h"
#include "shim/mirror/sweep.h"
#include "shim/order/host_function.h"
#include "shim/order/push.h"

static _Atomic uint64_t next_wait = 1;

bool work_is_followed(void)
{
    return strategy_may_stand_in(0, true) || table_is_needed();
}

/*
 * What another process wrote is pushed behind the wait for it. That stalls the stream, so it is
 * put off for as long as there is no mirror.
 */
static CUresult pay_owed_push(struct timeline *timeline)
{
    CUresult result = CUDA_SUCCESS;

    if (timeline->owes_push && mirror_any() && !(result = host_function_queue_push(timeline)))
        timeline->owes_push = false;
    return result;
}

static CUresult queue_in_order(struct work *work, enum work_kind kind, work_fn *queue, void *data)
{
    struct timeline *timeline = work->timeline;
    bool calls_back = kind == WORK_CALLBACK || (kind == WORK_GRAPH && host_function_in_any_graph);
    CUresult result = pay_owed_push(timeline);

    if (!result && kind == WORK_SIGNAL && coherence_is_in_play())
        result = host_function_queue_pull(timeline);
    if (result)
        return result;
    if (kind == WORK_KERNEL || kind == WORK_GRAPH)
        push_for_kernel(timeline);
    if (calls_back)
        push_make_way_for_callback(timeline);
    /* Before the call too: it may block until this very kernel, which polls, has finished. */
    sweep_wake();
    if ((result = queue(work, data))) {
        timeline->program_callbacks -= calls_back;
        return result;
    }
    if (kind != WORK_AWAIT)
        return CUDA_SUCCESS;
    work->partly_queued = true;
    timeline->owes_push = true;
    return pay_owed_push(timeline);
}

CUresult work_queue(CUstream stream, enum work_kind kind, work_fn *queue, void *data)
{
    struct work work = {.stream = stream};
    bool is_kernel = kind == WORK_KERNEL || kind == WORK_GRAPH;

    if (stream_is_capturing(stream))
        return queue(&work, data);
    if (!(work.timeline = timeline_begin(stream, is_kernel)))
        return CUDA_ERROR_OUT_OF_MEMORY;

    CUresult result = queue_in_order(&work, kind, queue, data);
    /* A wait for a captured event has queued nothing, but made the stream part of the capture. */
    bool captured = stream_is_capturing(stream);
    bool queued = work.partly_queued || (!result && !captured);
    if (queued && !captured && mirror_any() && !work.timeline->is_non_blocking)
        work.timeline->is_non_blocking = !stream_is_blocking(stream);
    if (queued && is_kernel)
        atomic_store_explicit(&work.timeline->kernel_before_wait, next_wait, memory_order_relaxed);
    timeline_end(work.timeline, is_kernel, queued);
    poll_if_crowded();
    return result;
}

bool work_follows_kernel(const struct work *work)
{
    return work->timeline->kernel_before_wait == next_wait;
}

void work_touches(const struct work *work, struct range *range, size_t offset, size_t size,
                  bool writes)
{
    struct backing *backing = range->backing;

    if (work->timeline && backing->strategy->touch)
        backing->strategy->touch(backing, offset, size, writes);
}

CUresult work_touched(const struct work *work, struct range *range)
{
    struct backing *backing = range->backing;

    /* Queued work holds the present pages, so a promotion must wait for it, and for no other. */
    if (!work->timeline || !backing->strategy->pins_own_pages || !backing->promotable ||
        timeline_branch(work->timeline, backing))
        return CUDA_SUCCESS;
    return stream_wait(work->stream);
}

bool work_has_news(void)
{
    return coherence.gpu_may_write || (coherence.reachable_bytes && timelines.busy);
}

void work_awaited(void)
{
    if (!coherence.gpu_may_write)
        return;
    /* If everything has finished, this pull is the last until more work is queued. */
    poll_timelines();
    coherence_pull();
}

static bool may_block_others(const struct timeline *timeline)
{
    return !timeline->is_non_blocking;
}

/*
 * A blocking stream can be waiting, unseen, for the legacy stream and for any that it waits for.
 * The progress is read last: a timeline that was not found may have closed just now.
 */
static bool tells_nothing_new(struct wait wait)
{
    return wait.stream && (!timeline_any(may_block_others) || !stream_is_blocking(wait.stream)) &&
           coherence.pulled_at == timelines.progress;
}

bool work_wait_begins(void)
{
    if (!coherence_is_in_play())
        return false;
    sweep_excuse_begin(HOST_WAITS);
    return true;
}

void work_wait_ends(const bool *began)
{
    if (*began)
        sweep_excuse_end(HOST_WAITS);
}

CUresult work_wait(struct wait wait, struct original original)
{
    uint64_t ticket = timelines.clock;
    WORK_WAITS_IF(true);

    /* The pull after a wait delays the program, so part of it is done while the GPU still works. */
    if (wait.blocks && coherence.gpu_may_write)
        fault_scope_anticipate();

    CUresult result = original.call(original.data);
    if (!result && timelines.busy)
        next_wait++;
    if (!result && wait.stream && timelines.busy)
        timeline_passed(stream_name(wait.stream), ticket, false);
    if (!result && wait.whole_context && timelines.busy &&
        (wait.context || (wait.context = context_current())))
        timeline_passed((struct stream_id){.context = wait.context}, ticket, false);
    if (!result && wait.blocks)
        push_host_has_waited();
    if (!result && coherence.gpu_may_write && !tells_nothing_new(wait))
        work_awaited();
    fault_scope_unanticipate();
    if (!result && wait.blocks)
        idle_work_run_if_idle();
    return result;
}
