#include "shim/alias/alias.h"

#include "os/lock.h"
#include "os/pages.h"
#include "os/signal_mask.h"
#include "os/thread_start.h"
#include "report/report.h"
#include "shim/alias/pieces.h"
#include "shim/alias/swap.h"
#include "util/log.h"
#include "util/size.h"

#include <stdatomic.h>
#include <unistd.h>

/* For buffers that are registered again and again: faulting pages in costs more than copying. */
#define MOST_KEPT_BYTES (16 * MIB)
enum {
    RECENT_RANGES = 16,
    FAILURES_IN_A_CALL = 4,
    FIRST_RETRY_MS = 10,
    LAST_RETRY_MS = 640
};

SLIST_HEAD(aliases, alias);

/* Allocators call madvise often, with their own locks held, so the bounds can be read with none. */
static struct slot {
    atomic_uintptr_t start, end;
    struct alias *alias; /* NULL if it is free */
} slots[MOST_ALIASES];

NOT_INHERITED static struct {
    atomic_size_t slot_count, count, put_off_count;
    size_t kept_bytes;
    size_t next_to_retry;
    unsigned retry_ms; /* 0 unless the thread that retries is running */
    struct recent_range {
        uintptr_t start;
        size_t size;
    } recent[RECENT_RANGES]; /* the last ones that ended */
    size_t ended;
} state;

static struct alias *next_alias(size_t *slot)
{
    struct alias *alias = NULL;

    while (!alias && *slot < state.slot_count)
        alias = slots[(*slot)++].alias;
    return alias;
}

/* A signal handler may fork or free, and must not wait for its own thread. */
static uint64_t take_aliases(void)
{
    uint64_t mask = signal_mask_defer_handlers();

    lock_take(LOCK_ALIASES);
    return mask;
}

static void drop_aliases(const uint64_t *mask)
{
    lock_drop(LOCK_ALIASES);
    signal_mask_set(*mask);
}

#define HOLD_ALIASES() \
    const uint64_t mask_ __attribute__((cleanup(drop_aliases), unused)) = take_aliases()

size_t alias_total(void)
{
    return state.count;
}

static bool overlaps(const struct alias *alias, uintptr_t start, uintptr_t end)
{
    return max_size(start, alias->start + alias->returned) <
           min_size(end, alias->start + alias->size);
}

bool alias_overlaps(uintptr_t start, uintptr_t end)
{
    for (size_t i = 0, count = state.slot_count; i < count; i++)
        if (max_size(start, slots[i].start) < min_size(end, slots[i].end))
            return true;
    return false;
}

static bool was_aliased_recently(const struct alias *alias)
{
    for (size_t i = 0; i < RECENT_RANGES; i++)
        if (state.recent[i].start == alias->start && state.recent[i].size == alias->planned_size)
            return true;
    return false;
}

static void free_slot(const struct alias *alias)
{
    slots[alias->slot].alias = NULL;
    slots[alias->slot].end = 0;
    while (state.slot_count && !slots[state.slot_count - 1].alias)
        state.slot_count--;
}

static void enter(struct alias *alias)
{
    HOLD_ALIASES();
    while (alias->slot < state.slot_count && slots[alias->slot].alias)
        alias->slot++;
    if (alias->slot == MOST_ALIASES) {
        alias->obstacle = "too many ranges are aliased already";
        record_trim(alias, 0);
        return;
    }
    slots[alias->slot].alias = alias;
    slots[alias->slot].start = alias->start;
    slots[alias->slot].end = alias->start + alias->planned_size;
    state.slot_count = max_size(state.slot_count, alias->slot + 1);

    alias->keeps_pages = !alias->has_file && was_aliased_recently(alias) &&
                         state.kept_bytes + alias->planned_size <= MOST_KEPT_BYTES;
    swap_in(alias);
    if (!alias->size) {
        free_slot(alias);
        return;
    }
    state.kept_bytes += alias->keeps_pages ? alias->planned_size : 0;
    state.count++;
}

static void unlist(struct alias *alias)
{
    state.recent[state.ended++ % RECENT_RANGES] =
        (struct recent_range){alias->start, alias->planned_size};
    state.kept_bytes -= alias->keeps_pages ? alias->planned_size : 0;
    free_slot(alias);
    state.count--;
}

static struct alias *refuse(struct alias_plan *plan, const char *obstacle)
{
    *plan = (struct alias_plan){.obstacle = obstacle};
    return NULL;
}

/*
 * realloc grows a buffer's own mapping with mremap, which would take in the pinned pages after the
 * lease. The kernel refuses that for two mappings, and realloc then copies.
 */
static void keep_from_growing(const struct alias *alias)
{
    pages_advise(alias->start, alias->start + 1, MADV_DODUMP);
}

struct alias *alias_create(struct alias_plan *plan, const struct lease *lease, uintptr_t pinned)
{
    uintptr_t start = page_down(plan->start);
    uintptr_t end = plan->start + plan->size;
    struct alias *alias = record_create(start, page_down(pinned), page_up(end) - start);

    if (!alias)
        return refuse(plan, "there is no address space for its own pages");
    alias->lease = *lease;
    alias->has_file = plan->has_file;
    enter(alias);

    const char *obstacle = alias->obstacle;
    if (obstacle && !alias->holder && obstacle != swap_has_no_view) {
        report_count(COUNT_refused_swaps, 1);
        log_range(LOG_ERROR, start + alias->size, alias->planned_size - alias->size,
                  "cannot be aliased: %s", obstacle);
    }
    if (!alias->size) {
        record_destroy(alias);
        return refuse(plan, obstacle);
    }
    if (start < plan->start)
        keep_from_growing(alias);
    plan->size = min_size(start + alias->size, end) - plan->start;
    plan->route = alias->view.route;
    report_alias_route(plan->route);
    report_count(COUNT_aliased_bytes, plan->size);
    return alias;
}

/* Pages that may be in use elsewhere are never leased again; they end with their context. */
static void finish(struct alias *alias, struct lease *lease)
{
    if (alias->is_mapped_twice)
        *lease = (struct lease){0};
    record_destroy(alias);
}

static bool leave(struct alias *alias)
{
    HOLD_ALIASES();
    if (alias->users > 1)
        return false;
    /* A second try gets past a passing shortage, which would otherwise leave the pages shared. */
    if (!swap_out(alias) && (alias->holder || !swap_out(alias)))
        return false;
    unlist(alias);
    return true;
}

bool alias_try_detach(struct alias *alias, struct lease *lease)
{
    if (!leave(alias))
        return false;
    finish(alias, lease);
    return true;
}

/*
 * Returns the last alias that had to stay, or NULL. Unless a holder names its pages, what stops one
 * swap stops them all, so the round ends there. The next round starts with another alias.
 */
static const struct alias *retry(size_t most_failures, struct aliases *returned)
{
    const struct alias *stayed = NULL;

    for (size_t i = 0, first = state.next_to_retry, count = state.slot_count; i < count; i++) {
        struct alias *alias = slots[(first + i) % count].alias;

        if (!alias || alias->users)
            continue;
        if (most_failures && alias->returned < alias->size && !swap_out(alias)) {
            stayed = alias;
            state.next_to_retry = alias->slot + 1;
            most_failures = alias->is_surely_held ? most_failures - 1 : 0;
        }
        if (returned && alias->returned == alias->size) {
            unlist(alias);
            SLIST_INSERT_HEAD(returned, alias, link);
            state.put_off_count--;
        }
    }
    return stayed;
}

/*
 * The program may make no further call, though only a call can give the blocks back. A camera lets
 * go of its buffers some day. Other obstacles, such as setuid, may last, and an idle process must
 * rest: what has not passed after about a second is left to the next call.
 */
static void *retry_in_background(void *unused)
{
    for (unsigned wait = FIRST_RETRY_MS; wait;) {
        report_own_thread();
        usleep(wait * 1000);

        HOLD_ALIASES();
        const struct alias *stayed = retry(SIZE_MAX, NULL);
        bool goes_on = stayed && (stayed->is_surely_held || state.retry_ms < LAST_RETRY_MS);
        wait = state.retry_ms = goes_on ? min_size(2 * (size_t)state.retry_ms, LAST_RETRY_MS) : 0;
    }
    return unused;
}

/* Returns whether the caller is to start the thread that retries. */
static bool put_off(struct alias *alias)
{
    HOLD_ALIASES();
    bool had_thread = state.retry_ms;

    if (--alias->users)
        return false;
    state.put_off_count++;
    state.retry_ms = FIRST_RETRY_MS;
    return !had_thread;
}

void alias_detach(struct alias *alias, struct lease *lease)
{
    if (alias_try_detach(alias, lease))
        return;
    if (alias->users == 1 && alias->obstacle) {
        report_count(COUNT_deferred_swaps, 1);
        log_range(alias->holder ? LOG_INFO : LOG_ERROR, alias->start + alias->returned,
                  alias->size - alias->returned, "stays in pinned memory for now: %s%s",
                  alias->obstacle, alias->holder ? " holds its pages" : "");
    }
    *lease = (struct lease){0};
    if (put_off(alias) && !thread_start(retry_in_background, "pinshim-return")) {
        HOLD_ALIASES();
        state.retry_ms = 0;
    }
}

void alias_retry(void)
{
    struct aliases returned = SLIST_HEAD_INITIALIZER(returned);

    if (state.put_off_count) {
        HOLD_ALIASES();
        retry(FAILURES_IN_A_CALL, &returned);
    }
    for (struct alias *alias; (alias = SLIST_FIRST(&returned));) {
        struct lease lease = alias->lease;
        SLIST_REMOVE_HEAD(&returned, link);
        finish(alias, &lease);
        pool_give(&lease);
    }
}

void alias_discard(uintptr_t start, uintptr_t end)
{
    struct alias *alias;

    if (!alias_overlaps(start, end))
        return;
    DEFER_CANCELLATION();
    HOLD_ALIASES();
    READ_MAPPINGS_ONCE();

    for (size_t slot = 0; (alias = next_alias(&slot));)
        if (overlaps(alias, start, end))
            pieces_discard(alias, start, page_up(end));
}

static bool is_in_place(struct alias *alias)
{
    size_t offset = alias->returned;

    if (!pieces_find(alias, PROOF_BY_COMPARING))
        return false;
    for (size_t i = 0; i < alias->piece_count; i++)
        if (alias->pieces[i].start == alias->start + offset)
            offset += alias->pieces[i].size;
    return offset == alias->size;
}

/* Where this byte of the program's belongs in the lease. It wraps for one before the lease. */
static size_t lease_offset(const struct alias *alias, uintptr_t host)
{
    return alias->pinned - alias->lease.host + (host - alias->start);
}

static bool has_room_for(const struct alias *alias, uintptr_t host, size_t size)
{
    if (host >= alias->start + alias->returned && host + size <= alias->start + alias->size)
        return true;
    return !alias->users && overlaps(alias, host, host + size) && size <= alias->lease.size &&
           lease_offset(alias, host) <= alias->lease.size - size;
}

static struct alias *find_reclaimable(uintptr_t host, size_t size, CUcontext context)
{
    struct alias *alias;

    for (size_t slot = 0; (alias = next_alias(&slot));)
        if (has_room_for(alias, host, size) && pool_lease_is_in(&alias->lease, context) &&
            is_in_place(alias))
            return alias;
    return NULL;
}

bool alias_can_reclaim(uintptr_t host, size_t size, CUcontext context)
{
    HOLD_ALIASES();
    return find_reclaimable(host, size, context);
}

struct alias *alias_reclaim(uintptr_t host, size_t size, CUcontext context, struct alias_plan *plan,
                            struct lease *lease)
{
    if (!alias_overlaps(host, host + size))
        return NULL;
    HOLD_ALIASES();
    struct alias *alias = find_reclaimable(host, size, context);
    if (!alias)
        return NULL;

    if (!alias->users++)
        state.put_off_count--;
    *lease = alias->lease;
    lease->host += lease_offset(alias, host);
    lease->device += lease_offset(alias, host);
    lease->size = size;
    *plan = (struct alias_plan){.start = max_size(host, alias->start + alias->returned),
                                .route = alias->view.route};
    plan->size = min_size(host + size, alias->start + alias->size) - plan->start;
    return alias;
}

static void copy_for_child(struct alias *alias)
{
    bool found = pieces_find(alias, PROOF_BY_COMPARING);
    size_t covered = 0;

    if (!found)
        pieces_guess(alias);
    for (size_t i = 0; i < alias->piece_count; i++) {
        struct piece *piece = &alias->pieces[i];

        if (piece->offset < covered)
            continue;
        covered = piece->offset + piece->size;
        piece->for_child = (struct child_copy){.start = piece->start,
                                               .copy = alias->original_pages + piece->offset,
                                               .size = piece->size,
                                               .protection = piece->protection,
                                               .is_guess = !found};
        child_copy_add(&piece->for_child);
        report_count(COUNT_pinned_bytes_read, piece->size);
    }
}

void alias_fork(enum fork_step step)
{
    struct alias *alias;
    READ_MAPPINGS_ONCE();

    if (step == FORK_PREPARE)
        lock_take(LOCK_ALIASES);
    for (size_t slot = 0; (alias = next_alias(&slot));) {
        if (step == FORK_PREPARE)
            copy_for_child(alias);
        else if (step == FORK_PARENT)
            record_empty_original_pages(alias, 0);
        else
            record_destroy(alias);
    }
    if (step == FORK_PARENT)
        lock_drop(LOCK_ALIASES);
}
