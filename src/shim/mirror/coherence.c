#include "shim/mirror/coherence.h"

#include "os/fault.h"
#include "shim/gpu/work.h"
#include "util/lock.h"
#include "util/report.h"
#include "util/size.h"

#define SMALL_MIRROR (64 * KIB)
/* What visiting a mirror costs a sweep, however few its bytes. */
#define VISIT_COST 64

struct group {
    struct link *mirrors;
    size_t cost;
    struct link *cursor; /* the sweep's place */
    size_t offset;
    size_t owed; /* what the sweep must still cover, now that the GPU is idle */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct state {
    struct group groups[MIRROR_CLASSES];
    size_t count;
    struct link *exposed;
    bool all_exposed, any_exposed;
    bool finishing;     /* `owed` is counting down */
    bool sweep_faulted; /* so its last pass proves nothing */
} state;

static struct group *group_of(const struct mirror *mirror)
{
    return &state.groups[mirror->size <= SMALL_MIRROR ? SMALL_MIRRORS : LARGE_MIRRORS];
}

static struct stretch whole(const struct mirror *mirror)
{
    return (struct stretch){0, mirror->size};
}

static void enter(struct fault_scope *scope)
{
    pthread_mutex_lock(&lock);
    fault_scope_open(scope);
}

static void leave(const struct fault_scope *scope)
{
    fault_scope_close(scope);
    STORE(state.any_exposed, state.count && (state.all_exposed || state.exposed));
    pthread_mutex_unlock(&lock);
}

static void expose(struct mirror *mirror, struct stretch stretch)
{
    stretch_widen(&mirror->exposed, stretch);
    if (!mirror->exposed_link.back)
        link_insert(&state.exposed, &mirror->exposed_link);
    state.finishing = false;
}

static void cover(struct mirror *mirror)
{
    mirror->exposed = (struct stretch){0};
    link_remove(&mirror->exposed_link);
}

static struct stretch exposed_part(const struct mirror *mirror)
{
    return state.all_exposed ? whole(mirror) : mirror->exposed;
}

static void push(struct mirror *mirror, struct stretch stretch)
{
    struct stretch exposed = exposed_part(mirror);
    bool shared = exposed.from < stretch.to && stretch.from < exposed.to;

    mirror_merge(mirror, shared ? MERGE_PUSH_SHARED : MERGE_PUSH, stretch);
}

static void push_all(void)
{
    struct mirror *mirror;

    for (size_t i = 0; i < MIRROR_CLASSES; i++)
        FOR_EACH (mirror, state.groups[i].mirrors, link)
            push(mirror, whole(mirror));
    report_count(COUNT_pushes, 1);
}

void coherence_add(struct mirror *mirror)
{
    struct group *group = group_of(mirror);

    pthread_mutex_lock(&lock);
    link_insert(&group->mirrors, &mirror->link);
    group->cost += mirror->size + VISIT_COST;
    state.finishing = false;
    ADD(state.count, 1);
    /* Work that is already running may yet be handed the address. */
    if (work_is_pending())
        expose(mirror, whole(mirror));
    STORE(state.any_exposed, state.all_exposed || state.exposed);
    pthread_mutex_unlock(&lock);
}

void coherence_remove(struct mirror *mirror, bool pull)
{
    struct group *group = group_of(mirror);
    struct fault_scope scope;

    enter(&scope);
    if (pull)
        mirror_merge(mirror, MERGE_PULL, exposed_part(mirror));
    if (group->cursor == &mirror->link) {
        group->cursor = mirror->link.next;
        group->offset = 0;
    }
    cover(mirror);
    link_remove(&mirror->link);
    group->cost -= mirror->size + VISIT_COST;
    if (!ADD(state.count, -1))
        state.all_exposed = false;
    leave(&scope);
}

bool coherence_has_mirrors(void)
{
    return __atomic_load_n(&state.count, __ATOMIC_SEQ_CST) != 0;
}

bool coherence_is_exposed(void)
{
    return LOAD(state.any_exposed);
}

void coherence_before_kernel(void)
{
    struct fault_scope scope;

    if (!coherence_has_mirrors())
        return;
    enter(&scope);
    push_all();
    state.all_exposed = state.count != 0;
    state.finishing = false;
    leave(&scope);
}

/* A destination is pushed too: the GPU may write the very value that the twin still holds. */
void coherence_before_access(const struct access *accesses, size_t count, bool writes)
{
    struct fault_scope scope;

    if (!count)
        return;
    enter(&scope);
    for (size_t i = 0; i < count; i++) {
        push(accesses[i].mirror, accesses[i].stretch);
        if (writes)
            expose(accesses[i].mirror, accesses[i].stretch);
    }
    report_count(COUNT_pushes, 1);
    leave(&scope);
}

void coherence_push(void)
{
    struct fault_scope scope;

    if (!coherence_has_mirrors())
        return;
    enter(&scope);
    push_all();
    leave(&scope);
}

static void pull(struct mirror *mirror, struct stretch stretch, bool idle)
{
    if (!mirror_merge(mirror, MERGE_PULL, stretch))
        expose(mirror, stretch);
    else if (idle)
        cover(mirror);
}

void coherence_pull(void)
{
    struct fault_scope scope;
    struct mirror *mirror;

    if (!coherence_is_exposed())
        return;
    enter(&scope);

    /* Work that begins after this must take the lock to push, and so exposes its mirrors anew. */
    bool idle = !work_is_pending();
    if (state.all_exposed) {
        for (size_t i = 0; i < MIRROR_CLASSES; i++)
            FOR_EACH (mirror, state.groups[i].mirrors, link)
                pull(mirror, whole(mirror), idle);
        state.all_exposed = !idle;
    } else {
        FOR_EACH (mirror, state.exposed, exposed_link)
            pull(mirror, mirror->exposed, idle);
    }
    report_count(COUNT_pulls, 1);
    leave(&scope);
}

/* Returns the cost of the step. Steps end on a line, so that no word is read in two parts. */
static size_t sweep_step(struct group *group, size_t budget, bool idle)
{
    struct mirror *mirror =
        CONTAINER_OF(group->cursor ? group->cursor : group->mirrors, struct mirror, link);
    size_t limit = round_up(mirror->host + group->offset + budget, MERGE_LINE) - mirror->host;
    struct stretch step = {group->offset, min_size(limit, mirror->size)};
    struct stretch exposed = exposed_part(mirror);
    bool last = step.to == mirror->size;

    exposed = (struct stretch){max_size(exposed.from, step.from), min_size(exposed.to, step.to)};
    state.sweep_faulted |= !mirror_merge(mirror, MERGE_PULL, exposed);
    if (!idle)
        push(mirror, step);
    group->cursor = last ? mirror->link.next : &mirror->link;
    group->offset = last ? 0 : step.to;
    return step.to - step.from + (last ? VISIT_COST : 0);
}

/* Once the GPU is idle, one more pass over everything brings its last writes to a polling host. */
static void begin_last_pass(void)
{
    for (size_t i = 0; i < MIRROR_CLASSES; i++)
        state.groups[i].owed = state.groups[i].cost;
    state.finishing = true;
    state.sweep_faulted = false;
}

static void end_last_pass(void)
{
    struct mirror *mirror;

    if (state.sweep_faulted) {
        state.finishing = false;
        return;
    }
    state.all_exposed = false;
    FOR_EACH (mirror, state.exposed, exposed_link)
        cover(mirror);
}

bool coherence_sweep(enum mirror_class which, size_t budget)
{
    struct group *group = &state.groups[which];
    struct fault_scope scope;
    size_t done = 0;

    enter(&scope);
    bool idle = !work_is_pending();
    if (!idle)
        state.finishing = false;
    else if (!state.finishing)
        begin_last_pass();

    size_t due = idle ? min_size(group->owed, group->cost) : group->cost;
    if (idle && !state.all_exposed && !state.exposed)
        due = 0;
    while (done < min_size(budget, due))
        done += sweep_step(group, min_size(budget, due) - done, idle);
    if (done)
        report_count(COUNT_sweeps, 1);

    group->owed = due - min_size(done, due);
    if (idle && !state.groups[SMALL_MIRRORS].owed && !state.groups[LARGE_MIRRORS].owed)
        end_last_pass();
    leave(&scope);
    return done < due;
}

/* The child keeps the host's bytes as they are, and has no GPU to keep them equal to. */
void coherence_fork(enum fork_step step)
{
    lock_across_fork(&lock, step);
    if (step == FORK_CHILD && state.count)
        state = (struct state){0};
}
