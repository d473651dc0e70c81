#include "shim/mirror/coherence.h"

#include "os/fault.h"
#include "os/lifecycle.h"
#include "os/lock.h"
#include "os/pages.h"
#include "report/report.h"
#include "shim/gpu/timeline.h"
#include "util/size.h"

#define SMALL_MIRROR (64 * KIB)
/* What comparing a mirror costs, however few its bytes. */
#define COST_OF_A_MIRROR 64

struct use_list {
    LIST_HEAD(, mirror) mirrors;
    struct mirror *cursor; /* the sweep's place */
    size_t offset;
};

NOT_INHERITED struct coherence coherence;
NOT_INHERITED static struct {
    LIST_HEAD(, mirror) kernel_reachable;
    struct use_list in_gpu_use[MIRROR_CLASSES];
    /* Of the thread that has entered. */
    struct fault_scope faults;
    uint64_t entered_at;
} state;

static bool enter(void)
{
    if (!lock_take_unless_stranded(LOCK_MIRRORS))
        return false;
    state.entered_at = nanoseconds();
    fault_scope_open(&state.faults);
    return true;
}

static void leave(enum counter counter)
{
    fault_scope_close(&state.faults);
    report_count(counter, 1);
    report_count(COUNT_compare_nanoseconds, nanoseconds() - state.entered_at);
    lock_drop(LOCK_MIRRORS);
}

static struct use_list *use_list_of(const struct mirror *mirror)
{
    return &state.in_gpu_use[mirror->size <= SMALL_MIRROR ? SMALL_MIRRORS : LARGE_MIRRORS];
}

static struct stretch whole(const struct mirror *mirror)
{
    return (struct stretch){0, mirror->size};
}

/* Before GPU work. A later push of a word's other bytes could undo what that work has written. */
static struct stretch in_whole_words(const struct mirror *mirror, struct stretch stretch)
{
    uintptr_t from = max_size(round_down(mirror->host + stretch.from, TWIN_WORD), mirror->host);
    uintptr_t to = round_up(mirror->host + stretch.to, TWIN_WORD);

    return (struct stretch){from - mirror->host, min_size(to - mirror->host, mirror->size)};
}

/* Returns whether anything had changed. */
static bool push(struct mirror *mirror, struct stretch stretch)
{
    bool shared = !stretch_is_empty(stretch_within(stretch, mirror->gpu_may_write));

    return mirror_carry(mirror, shared ? TWIN_PUSH_SHARED : TWIN_PUSH, stretch).changed;
}

static void note_gpu_use(struct mirror *mirror, struct stretch stretch, bool writes)
{
    if (stretch_is_empty(mirror->in_use)) {
        LIST_INSERT_HEAD(&use_list_of(mirror)->mirrors, mirror, use_link);
        coherence.in_gpu_use++;
    }
    stretch_widen(&mirror->in_use, stretch);
    mirror->quiet = false;
    if (!writes || !mirror->gpu_writes)
        return;
    if (stretch_is_empty(mirror->gpu_may_write))
        coherence.gpu_may_write++;
    stretch_widen(&mirror->gpu_may_write, stretch);
}

/* A destination is pushed too: the GPU may write the very value that the twin still holds. */
static void begin_gpu_use(struct mirror *mirror, struct stretch stretch, bool writes)
{
    push(mirror, in_whole_words(mirror, stretch));
    note_gpu_use(mirror, stretch, writes);
}

static void end_gpu_use(struct mirror *mirror)
{
    struct use_list *list = use_list_of(mirror);

    if (list->cursor == mirror) {
        list->cursor = LIST_NEXT(mirror, use_link);
        list->offset = 0;
    }
    LIST_REMOVE(mirror, use_link);
    coherence.in_gpu_use--;
    if (!stretch_is_empty(mirror->gpu_may_write))
        coherence.gpu_may_write--;
    mirror->in_use = mirror->gpu_may_write = (struct stretch){0};
}

void coherence_publish(struct mirror *mirror, bool writes)
{
    if (!enter())
        return;
    mirror->kernels_write |= writes;
    if (!mirror->kernel_reachable) {
        mirror->kernel_reachable = true;
        LIST_INSERT_HEAD(&state.kernel_reachable, mirror, reachable_link);
        coherence.reachable_bytes += mirror->size + COST_OF_A_MIRROR;
    }
    /* A kernel that is already running may yet be handed the address. */
    if (timelines.busy)
        begin_gpu_use(mirror, whole(mirror), mirror->kernels_write);
    leave(COUNT_pushes);
}

void coherence_forget(struct mirror *mirror, bool pull)
{
    if (!enter())
        return;
    if (pull)
        mirror_carry(mirror, TWIN_PULL, mirror->gpu_may_write);
    if (!stretch_is_empty(mirror->in_use))
        end_gpu_use(mirror);
    if (mirror->kernel_reachable) {
        LIST_REMOVE(mirror, reachable_link);
        coherence.reachable_bytes -= mirror->size + COST_OF_A_MIRROR;
    }
    leave(COUNT_pulls);
}

static bool is_small_and_unchanged(const struct mirror *mirror)
{
    return mirror->size <= SMALL_MIRROR && stretch_is_empty(mirror->gone) &&
           pages_are_equal(mirror->host, mirror->twin, mirror->size);
}

/* Between two launches most mirrors are edges that have not changed, and one guard serves all. */
static void pass_unchanged(void *data)
{
    struct mirror *volatile *next = data;

    for (struct mirror *mirror; (mirror = *next) && is_small_and_unchanged(mirror);) {
        note_gpu_use(mirror, whole(mirror), mirror->kernels_write);
        *next = LIST_NEXT(mirror, reachable_link);
    }
}

static void push_reachable(void)
{
    struct fault fault;

    for (struct mirror *mirror = LIST_FIRST(&state.kernel_reachable); mirror;
         mirror = LIST_NEXT(mirror, reachable_link)) {
        fault_try(pass_unchanged, &mirror, &fault);
        if (!mirror)
            break;

        /* The previous push may have come to it only after the last launch. */
        uint64_t demands = coherence.demands;
        if (mirror->pushed_for != demands)
            push(mirror, whole(mirror));
        mirror->pushed_for = demands;
        note_gpu_use(mirror, whole(mirror), mirror->kernels_write);
    }
}

void coherence_push_for_kernels(void)
{
    if (!enter())
        return;
    push_reachable();
    leave(COUNT_pushes);
}

void coherence_push_for_copy(struct mirror *mirrors, size_t count, uintptr_t start, size_t size,
                             bool writes)
{
    bool entered = false;

    for (struct mirror *mirror = mirrors; mirror < mirrors + count; mirror++) {
        uintptr_t from = max_size(start, mirror->host);
        uintptr_t to = min_size(start + size, mirror->host + mirror->size);
        if (mirror->twin && from < to && (entered || (entered = enter())))
            begin_gpu_use(mirror, (struct stretch){from - mirror->host, to - mirror->host}, writes);
    }
    if (entered)
        leave(COUNT_pushes);
}

void coherence_push_for_queued(void)
{
    struct mirror *mirror;

    if (!coherence_is_in_play() || !enter())
        return;
    coherence.demands++;
    for (size_t i = 0; i < MIRROR_CLASSES; i++)
        LIST_FOREACH (mirror, &state.in_gpu_use[i].mirrors, use_link)
            if (!mirror->kernel_reachable)
                push(mirror, in_whole_words(mirror, mirror->in_use));
    push_reachable();
    leave(COUNT_pushes);
}

void coherence_pull(void)
{
    bool complete = true;

    if (!coherence.gpu_may_write || !enter())
        return;

    /* Work that begins after this must take the lock to push, and so takes off anew. */
    uint64_t progress = timelines.progress;
    bool idle = !timelines.busy;
    for (size_t i = 0; i < MIRROR_CLASSES; i++) {
        for (struct mirror *mirror = LIST_FIRST(&state.in_gpu_use[i].mirrors), *next; mirror;
             mirror = next) {
            next = LIST_NEXT(mirror, use_link);
            if (!mirror_carry(mirror, TWIN_PULL, mirror->gpu_may_write).complete)
                complete = false;
            else if (idle)
                end_gpu_use(mirror);
        }
    }
    coherence.pulled_at = complete ? progress : 0;
    leave(COUNT_pulls);
}

/*
 * Returns the cost of the step. Steps end on a line, so that no word is read in two parts. A mirror
 * lands once a whole pass over it, begun with the GPU idle, has brought its last writes across.
 */
static size_t sweep_step(struct use_list *list, size_t budget, struct sweep_outcome *outcome)
{
    struct mirror *mirror = list->cursor;
    size_t from = max_size(list->offset, mirror->in_use.from);
    size_t limit = round_up(mirror->host + from + budget, TWIN_LINE) - mirror->host;
    struct stretch step = {from, min_size(limit, mirror->in_use.to)};
    bool busy = timelines.busy;

    if (!list->offset)
        mirror->quiet = !busy;

    struct carried pull =
        mirror_carry(mirror, TWIN_PULL, stretch_within(step, mirror->gpu_may_write));
    mirror->quiet &= pull.complete;
    outcome->pulled |= pull.changed && mirror->kernel_reachable;
    if (busy)
        outcome->pushed |= push(mirror, step) && mirror->kernel_reachable;

    list->offset = step.to;
    if (step.to == mirror->in_use.to) {
        list->cursor = LIST_NEXT(mirror, use_link);
        list->offset = 0;
        if (mirror->quiet)
            end_gpu_use(mirror);
    }
    return step.to - step.from + COST_OF_A_MIRROR;
}

void coherence_sweep(enum mirror_class which, size_t budget, struct sweep_outcome *outcome)
{
    struct use_list *list = &state.in_gpu_use[which];

    outcome->more = false;
    if (!enter())
        return;
    if (!list->cursor)
        list->cursor = LIST_FIRST(&list->mirrors);
    for (size_t done = 0; list->cursor && done < budget;)
        done += sweep_step(list, budget - done, outcome);
    outcome->more = list->cursor != NULL;
    leave(COUNT_sweeps);
}
