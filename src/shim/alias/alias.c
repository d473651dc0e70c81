#include "shim/alias/alias.h"

#include "os/fault.h"
#include "os/pages.h"
#include "os/swap.h"
#include "os/threads.h"
#include "shim/alias/alias_survey.h"
#include "shim/alias/route.h"
#include "util/lock.h"
#include "util/log.h"
#include "util/report.h"

#include <sys/mman.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct link *aliases;
static size_t alias_count, put_off_count, retries;

size_t alias_total(void)
{
    return LOAD(alias_count);
}

static struct alias *record_create(size_t size)
{
    size_t record_size = page_up(sizeof(struct alias) + size / page_size() * sizeof(struct run));
    uintptr_t home = pages_map(size + record_size, READ_WRITE);

    if (!home)
        return NULL;
    /* Under mlockall it would be filled at once, and be the second copy that an alias avoids. */
    if (!pages_advise(home, home + size, MADV_DONTNEED) && !munlock((void *)home, size))
        pages_advise(home, home + size, MADV_DONTNEED);
    /* Or the first write to the record could bring a huge page with it. */
    pages_advise(home + size, home + size + record_size, MADV_NOHUGEPAGE);

    struct alias *alias = (struct alias *)(home + size);
    *alias = (struct alias){.home = home, .size = size, .record_size = record_size};
    return alias;
}

static void record_destroy(struct alias *alias)
{
    uintptr_t rest = alias->home + alias->restored;

    pages_unmap(rest, (uintptr_t)alias + alias->record_size - rest);
}

static struct alias *refuse(struct alias_plan *plan, const char *obstacle)
{
    *plan = (struct alias_plan){.obstacle = obstacle};
    return NULL;
}

struct alias *alias_attach(struct alias_plan *plan, uintptr_t pinned)
{
    struct view view;
    size_t swapped = 0;

    if (!route_map(pinned, plan->size, &view))
        return refuse(plan, "pinned memory cannot be mapped twice");

    struct alias *alias = record_create(plan->size);
    pthread_mutex_lock(&lock);
    bool safe = swap_is_safe();
    if (alias && safe)
        swapped = swap_pages(
            &(struct swap){plan->start, view.address, pinned, plan->size, plan->protection});
    if (swapped) {
        alias->start = plan->start;
        alias->pinned = pinned;
        alias->size = swapped;
        alias->protection = plan->protection;
        alias->identity = view.vma;
        alias->file_offset = view.vma.offset + (view.address - view.vma.start);
        link_insert(&aliases, &alias->link);
        ADD(alias_count, 1);
    }
    pthread_mutex_unlock(&lock);

    pages_unmap(view.address + swapped, plan->size - swapped);
    if (!swapped) {
        if (alias)
            record_destroy(alias);
        return refuse(plan, safe ? "its pages could not be swapped"
                                 : "a thread may have SIGSEGV blocked");
    }
    plan->size = swapped;
    plan->route = view.route;
    report_alias_route(view.route);
    report_count(COUNT_aliased_bytes, swapped);
    report_count(COUNT_pinned_bytes_written, swapped);
    return alias;
}

/* A thread whose stack lies in freed pages of an alias could not take the fault that holds it. */
static bool holds_a_stack(const struct run *run)
{
    struct vma vma = {.start = run->start, .end = run->start + run->size};

    return threads_stack_in(&vma, run->start);
}

static bool restore(struct alias *alias)
{
    if (!alias_survey(alias, aliases) || (alias->run_count && !swap_is_safe()))
        return false;
    for (size_t i = 0; i < alias->run_count; i++) {
        const struct run *run = &alias->runs[i];
        uintptr_t pages = alias->home + run->offset;

        if (run->offset < alias->restored)
            continue;
        if (holds_a_stack(run))
            return false;
        pages_unmap(alias->home + alias->restored, run->offset - alias->restored);
        size_t swapped =
            swap_pages(&(struct swap){run->start, pages, pages, run->size, run->protection});
        report_count(COUNT_pinned_bytes_read, swapped);
        alias->restored = run->offset + swapped;
        if (swapped < run->size)
            return false;
    }
    link_remove(&alias->link);
    ADD(alias_count, -1);
    return true;
}

/* Pages that may be in use elsewhere are never leased again; they end with their context. */
static void finish(struct alias *alias, struct lease *lease)
{
    if (alias->has_strays)
        *lease = (struct lease){0};
    record_destroy(alias);
}

bool alias_try_detach(struct alias *alias, struct lease *lease)
{
    bool restored = false;

    /* A second try gets past a passing shortage, which would otherwise leave the pages shared. */
    pthread_mutex_lock(&lock);
    for (int tries = 0; tries < 2 && !restored; tries++)
        restored = restore(alias);
    pthread_mutex_unlock(&lock);
    if (restored)
        finish(alias, lease);
    return restored;
}

void alias_detach(struct alias *alias, struct lease *lease)
{
    uintptr_t start = alias->start;
    size_t size = alias->size;

    if (alias_try_detach(alias, lease))
        return;
    pthread_mutex_lock(&lock);
    alias->put_off = true;
    alias->lease = *lease;
    ADD(put_off_count, 1);
    pthread_mutex_unlock(&lock);
    *lease = (struct lease){0};
    report_count(COUNT_deferred_swaps, 1);
    log_range(LOG_ERROR, start, size,
              "stays in pinned memory until its pages can be swapped safely: "
              "a thread may have SIGSEGV blocked (--strategy mirror avoids swaps)");
}

void alias_retry(void)
{
    struct link *done = NULL;
    struct alias *alias;

    if (!LOAD(put_off_count))
        return;
    pthread_mutex_lock(&lock);
    /* While swaps are unsafe, only one that was unmapped can go: look at one in each call. */
    bool safe = swap_is_safe();
    size_t turn = put_off_count ? retries++ % put_off_count : 0;
    size_t seen = 0;
    FOR_EACH (alias, aliases, link) {
        if (alias->put_off && (safe || seen++ == turn) && restore(alias)) {
            link_insert(&done, &alias->link);
            ADD(put_off_count, -1);
        }
    }
    pthread_mutex_unlock(&lock);

    FOR_EACH (alias, done, link) {
        struct lease lease = alias->lease;
        finish(alias, &lease);
        pool_give(&lease);
    }
}

struct snapshot {
    uintptr_t to, from;
    size_t size;
};

static void take_snapshot(void *data)
{
    const struct snapshot *snapshot = data;

    pages_populate(snapshot->to, snapshot->size);
    pages_copy(snapshot->to, snapshot->from, snapshot->size);
}

static void before_fork(struct alias *alias)
{
    struct fault_scope scope;
    struct fault fault;

    /* With no proof, the child looks for the hole that an alias leaves in it. */
    if (!alias_survey(alias, aliases)) {
        alias->run_count = 0;
        alias_add_run(alias, alias->start + alias->restored, alias->restored,
                      alias->start + alias->size, alias->protection);
    }
    fault_scope_open(&scope);
    for (size_t i = 0; i < alias->run_count; i++) {
        const struct run *run = &alias->runs[i];
        /* The driver's mapping may have ended with its context, so it is the second choice. */
        uintptr_t from = run->protection & PROT_READ ? run->start : alias->pinned + run->offset;
        fault_try(take_snapshot, &(struct snapshot){alias->home + run->offset, from, run->size},
                  &fault);
        report_count(COUNT_pinned_bytes_read, run->size);
    }
    fault_scope_close(&scope);
}

static void in_child(struct alias *alias)
{
    for (size_t i = 0; i < alias->run_count; i++) {
        const struct run *run = &alias->runs[i];
        uintptr_t pages = alias->home + run->offset;

        if (run->offset < alias->restored ||
            (!alias->proved && pages_are_mapped(run->start, run->start + 1)))
            continue;
        pages_unmap(alias->home + alias->restored, run->offset - alias->restored);
        alias->restored = run->offset;
        if (!pages_move(pages, run->start, run->size)) {
            swap_rebuild(run->start, pages, run->size, run->protection);
            continue;
        }
        alias->restored += run->size;
        if (run->protection != READ_WRITE)
            mprotect((void *)run->start, run->size, run->protection);
    }
    record_destroy(alias);
}

void alias_fork(enum fork_step step)
{
    struct alias *alias;

    if (step == FORK_PREPARE)
        pthread_mutex_lock(&lock);
    FOR_EACH (alias, aliases, link) {
        if (step == FORK_PREPARE)
            before_fork(alias);
        else if (step == FORK_CHILD)
            in_child(alias);
        else if (alias->restored < alias->size)
            pages_advise(alias->home + alias->restored, alias->home + alias->size, MADV_DONTNEED);
    }
    if (step == FORK_CHILD) {
        aliases = NULL;
        alias_count = put_off_count = 0;
    }
    if (step != FORK_PREPARE)
        pthread_mutex_unlock(&lock);
}
