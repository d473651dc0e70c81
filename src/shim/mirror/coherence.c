#include "shim/mirror/coherence.h"

#include "os/lifecycle.h"
#include "shim/gpu/timeline.h"

/* What comparing a mirror costs, however few its bytes. */
#define COST_OF_A_MIRROR 64

static const struct stretch nothing;

struct task {
    struct round round;
    const struct stream_id *stream;
    enum mirror_class swept;
    struct stretch touched; /* by a copy, which `writes` */
    bool writes, was_polled;
    bool gpu_was_idle, is_whole;
};

NOT_INHERITED struct coherence coherence;

static struct task *task_of(const struct round *round)
{
    return CONTAINER_OF(round, struct task, round);
}

static void run(struct task *task, enum counter counter)
{
    struct fault_scope scope;

    if (!rounds_enter(&scope))
        return;
    round_run(&task->round, counter);
    rounds_leave(&scope);
}

static struct stretch whole(const struct mirror *mirror)
{
    return (struct stretch){0, mirror->sides.size};
}

/* Before GPU work. A later push of a word's other bytes could undo what that work has written. */
static struct stretch in_whole_words(const struct mirror *mirror, struct stretch stretch)
{
    uintptr_t from = max_size(round_down(mirror->host + stretch.from, TWIN_WORD), mirror->host);
    uintptr_t to = round_up(mirror->host + stretch.to, TWIN_WORD);

    if (stretch_is_empty(stretch))
        return nothing;
    return (struct stretch){from - mirror->host, min_size(to - mirror->host, mirror->sides.size)};
}

static void begin_gpu_use(struct mirror *mirror, struct stretch stretch, bool writes)
{
    if (stretch_is_empty(mirror->in_use))
        coherence.in_gpu_use++;
    stretch_widen(&mirror->in_use, stretch);
    mirror->uses++;
    if (!writes || !mirror->gpu_writes)
        return;
    if (stretch_is_empty(mirror->gpu_may_write))
        coherence.gpu_may_write++;
    stretch_widen(&mirror->gpu_may_write, stretch);
}

static void end_gpu_use(struct mirror *mirror)
{
    if (!stretch_is_empty(mirror->in_use))
        coherence.in_gpu_use--;
    if (!stretch_is_empty(mirror->gpu_may_write))
        coherence.gpu_may_write--;
    mirror->in_use = mirror->gpu_may_write = nothing;
}

/* Changes whenever a mirror's one user may have got company; and is never 0. */
static uint64_t joins(void)
{
    return coherence.joins + coherence.demands[LARGE_MIRRORS] + 1;
}

static bool has_one_user(const struct mirror *mirror)
{
    return mirror->joins && mirror->joins == joins();
}

static bool is_anothers(const struct mirror *mirror, const struct stream_id *stream)
{
    /* Every blocking stream waits for the legacy stream, unseen. */
    return stream && has_one_user(mirror) && !stream_same(mirror->user, *stream) &&
           mirror->user.handle != CU_STREAM_LEGACY;
}

static enum follow_up follow_its_users(const struct round *round, const struct mirror *mirror)
{
    const struct stream_id *stream = task_of(round)->stream;

    return stream && has_one_user(mirror) && !is_anothers(mirror, stream) ? FOLLOW_OWN : FOLLOW_ALL;
}

static uint64_t demand_for(const struct mirror *mirror)
{
    return coherence.demands[mirror_class(mirror)] + mirror->namings;
}

size_t coherence_demand_small(void)
{
    coherence.demands[SMALL_MIRRORS]++;
    return coherence.reachable_bytes[SMALL_MIRRORS];
}

size_t coherence_demand_all(void)
{
    coherence.demands[LARGE_MIRRORS]++;
    return coherence_demand_small() + coherence.reachable_bytes[LARGE_MIRRORS];
}

size_t coherence_demand_named(uintptr_t start, uintptr_t end, struct stream_id stream, bool *in_use)
{
    struct fault_scope scope;
    size_t bytes = 0;

    if (!coherence.reachable_bytes[LARGE_MIRRORS] || !rounds_enter(&scope))
        return 0;
    for (struct mirror *mirror = rounds_first(LARGE_MIRRORS); mirror;
         mirror = LIST_NEXT(mirror, link)) {
        if (!mirror->kernel_reachable || mirror->host >= end ||
            mirror->host + mirror->sides.size <= start)
            continue;
        if (stretch_is_empty(mirror->in_use) && mirror->pushed_for == demand_for(mirror)) {
            mirror->user = stream;
            mirror->joins = joins();
        } else {
            mirror->joins = stream_same(mirror->user, stream) ? mirror->joins : 0;
            *in_use = true;
        }
        mirror->namings++;
        mirror->uses++;
        bytes += mirror->sides.size;
    }
    rounds_leave(&scope);
    return bytes;
}

/* The last push may have come to the mirror only after the last launch. */
static bool is_demanded(struct round *round, struct mirror *mirror)
{
    uint64_t demand = demand_for(mirror);

    if (!mirror->kernel_reachable || mirror->pushed_for == demand ||
        is_anothers(mirror, task_of(round)->stream))
        return false;
    mirror->last_round = round->number;
    mirror->seen = demand;
    return true;
}

static struct stretch select_demanded(struct round *round, struct mirror *mirror)
{
    return is_demanded(round, mirror) ? whole(mirror) : nothing;
}

static void begin_use_by_kernels(struct round *round, struct mirror *mirror)
{
    (void)round;
    if (mirror->kernel_reachable)
        begin_gpu_use(mirror, whole(mirror), mirror->kernels_write);
}

/* Only now, since a launch that finds its demand met does not wait for this round's flags. */
static void meet_demand(struct round *round, struct mirror *mirror)
{
    if (mirror->last_round == round->number)
        mirror->pushed_for = mirror->seen;
}

static struct round round_for_kernels(struct stretch (*select)(struct round *, struct mirror *))
{
    return (struct round){.select = select,
                          .follow_up = follow_its_users,
                          .passed = begin_use_by_kernels,
                          .finish = meet_demand};
}

void coherence_push_for_kernels(const struct stream_id *stream)
{
    run(&(struct task){round_for_kernels(select_demanded), .stream = stream}, COUNT_pushes);
}

static struct stretch select_queued(struct round *round, struct mirror *mirror)
{
    bool has_use = !stretch_is_empty(mirror->in_use);

    return is_demanded(round, mirror) || (has_use && mirror->kernel_reachable)
               ? whole(mirror)
               : in_whole_words(mirror, mirror->in_use);
}

void coherence_push_for_queued(void)
{
    if (coherence_is_in_play())
        run(&(struct task){.round = round_for_kernels(select_queued)}, COUNT_pushes);
}

/* A destination is pushed too: the GPU may write the very value that the twin still holds. */
static struct stretch select_touched(struct round *round, struct mirror *mirror)
{
    rounds_add(mirror);
    task_of(round)->was_polled = mirror->kernel_reachable && !stretch_is_empty(mirror->in_use);
    /* Already, for the push behind a callback that is writing these bytes just now. */
    begin_gpu_use(mirror, task_of(round)->touched, false);
    mirror->joins = 0;
    return in_whole_words(mirror, task_of(round)->touched);
}

static enum follow_up follow_if_polled(const struct round *round, const struct mirror *mirror)
{
    (void)mirror;
    return task_of(round)->was_polled ? FOLLOW_ALL : FOLLOW_NONE;
}

static void begin_use_by_copy(struct round *round, struct mirror *mirror)
{
    begin_gpu_use(mirror, task_of(round)->touched, task_of(round)->writes);
}

static struct task task_to_touch(struct mirror *mirror, struct stretch stretch, bool writes)
{
    return (struct task){{.only = mirror,
                          .select = select_touched,
                          .follow_up = follow_if_polled,
                          .passed = begin_use_by_copy},
                         .touched = stretch,
                         .writes = writes};
}

void coherence_push_for_copy(struct mirror *mirrors, size_t count, uintptr_t start, size_t size,
                             bool writes)
{
    for (struct mirror *mirror = mirrors; mirror < mirrors + count; mirror++) {
        uintptr_t from = max_size(start, mirror->host);
        uintptr_t to = min_size(start + size, mirror->host + mirror->sides.size);
        struct task task =
            task_to_touch(mirror, (struct stretch){from - mirror->host, to - mirror->host}, writes);
        if (mirror_is_open(mirror) && from < to)
            run(&task, COUNT_pushes);
    }
}

void coherence_publish(struct mirror *mirror, bool writes)
{
    struct fault_scope scope;

    if (!rounds_enter(&scope))
        return;
    mirror->kernels_write |= writes;
    if (!mirror->kernel_reachable) {
        mirror->kernel_reachable = true;
        mirror->pushed_for = demand_for(mirror);
        rounds_add(mirror);
        coherence.reachable_bytes[mirror_class(mirror)] += mirror->sides.size + COST_OF_A_MIRROR;
    }

    /* A kernel that is already running may yet be handed the address. */
    struct task task = task_to_touch(mirror, whole(mirror), mirror->kernels_write);
    if (timelines.busy)
        round_run(&task.round, COUNT_pushes);
    rounds_leave(&scope);
}

/* Whether the work that uses the mirror had finished when this pull came to it, and has no heir. */
static bool is_quiet(const struct round *round, const struct mirror *mirror)
{
    return mirror->last_round == round->number && mirror->seen == mirror->uses;
}

static struct stretch select_to_pull(struct round *round, struct mirror *mirror)
{
    struct task *task = task_of(round);

    if (stretch_is_empty(mirror->in_use) ||
        (round->is_sweep && mirror_class(mirror) != task->swept))
        return nothing;
    if (is_anothers(mirror, task->stream)) {
        task->is_whole = false;
        return nothing;
    }

    /* Under the lock, since work that begins later must take it to push, and so counts as a use. */
    bool finished = (task->gpu_was_idle && !timelines.busy) ||
                    (has_one_user(mirror) && !timeline_is_busy(mirror->user));
    mirror->last_round = round->number;
    mirror->seen = finished ? mirror->uses : 0;
    mirror->incomplete = false;
    return mirror->gpu_may_write;
}

static enum follow_up follow_unless_quiet(const struct round *round, const struct mirror *mirror)
{
    return is_quiet(round, mirror) && !round->is_sweep ? FOLLOW_NONE
                                                       : follow_its_users(round, mirror);
}

/* A page that is read-only at a sweep may be writable again before anybody looks. */
static void finish_pull(struct round *round, struct mirror *mirror)
{
    if (mirror->last_round != round->number)
        return;
    if (!mirror->being_compared && (!round->is_sweep || !mirror->incomplete))
        mirror_tell_loss(mirror, mirror->gpu_may_write);
    if (mirror->incomplete)
        task_of(round)->is_whole = false;
    else if (is_quiet(round, mirror))
        end_gpu_use(mirror);
}

static struct task task_to_pull(void)
{
    return (struct task){{.pulls = true,
                          .select = select_to_pull,
                          .follow_up = follow_unless_quiet,
                          .finish = finish_pull},
                         .gpu_was_idle = !timelines.busy,
                         .is_whole = true};
}

/* Threads whose waits end together share one pull, if it begins after all of them have asked. */
void coherence_pull_for(const struct stream_id *stream)
{
    static _Atomic uint64_t asked, served;
    struct fault_scope scope;

    if (!coherence.in_gpu_use)
        return;

    uint64_t number = ++asked;
    if (!rounds_enter(&scope))
        return;
    if (served < number) {
        uint64_t progress = timelines.progress, serving = asked;
        struct task task = task_to_pull();

        task.stream = stream;
        round_run(&task.round, COUNT_pulls);
        coherence.pulled_at = task.is_whole ? progress : 0;
        coherence.waits_that_pulled += task.round.changed;
        served = task.is_whole ? max_size(served, serving) : served;
    }
    rounds_leave(&scope);
}

void coherence_forget(struct mirror *mirror, bool pull)
{
    struct task task = task_to_pull();
    struct fault_scope scope;

    if (!rounds_enter(&scope))
        return;
    /* Of every mirror, since a flag in this one may announce data in another. */
    if (pull && !stretch_is_empty(mirror->gpu_may_write))
        round_run(&task.round, COUNT_pulls);
    rounds_remove(mirror);
    end_gpu_use(mirror);
    if (mirror->kernel_reachable)
        coherence.reachable_bytes[mirror_class(mirror)] -= mirror->sides.size + COST_OF_A_MIRROR;
    rounds_leave(&scope);
}

static struct stretch select_to_sweep(struct round *round, struct mirror *mirror)
{
    return mirror_class(mirror) == task_of(round)->swept ? mirror->in_use : nothing;
}

struct sweep_outcome coherence_sweep(enum mirror_class which)
{
    struct task pull = task_to_pull();
    struct task push = {
        {.is_sweep = true, .select = select_to_sweep, .follow_up = follow_its_users},
        .swept = which};

    pull.round.is_sweep = true;
    pull.swept = which;
    run(&pull, COUNT_sweeps);
    if (timelines.busy)
        run(&push, COUNT_sweeps);
    return (struct sweep_outcome){push.round.changed, pull.round.changed,
                                  pull.round.stored_lone_flag};
}
