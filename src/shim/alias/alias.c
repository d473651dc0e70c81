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

LIST_HEAD(aliases, alias);

NOT_INHERITED static struct {
    struct aliases all;
    atomic_size_t count, put_off_count;
    size_t retries, kept_bytes;
    bool has_retrier;
    struct extent {
        uintptr_t start;
        size_t size;
    } recent[RECENT_RANGES]; /* the last ones that ended */
    size_t ended;
} state;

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
    const struct alias *alias;

    if (!state.count)
        return false;
    HOLD_ALIASES();
    LIST_FOREACH (alias, &state.all, link)
        if (overlaps(alias, start, end))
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

static void enter(struct alias *alias)
{
    HOLD_ALIASES();
    alias->keeps_pages =
        was_aliased_recently(alias) && state.kept_bytes + alias->planned_size <= MOST_KEPT_BYTES;
    swap_in(alias);
    if (!alias->size)
        return;
    state.kept_bytes += alias->keeps_pages ? alias->planned_size : 0;
    LIST_INSERT_HEAD(&state.all, alias, link);
    state.count++;
}

static void unlist(struct alias *alias)
{
    state.recent[state.ended++ % RECENT_RANGES] =
        (struct extent){alias->start, alias->planned_size};
    state.kept_bytes -= alias->keeps_pages ? alias->planned_size : 0;
    LIST_REMOVE(alias, link);
    state.count--;
}

static struct alias *refuse(struct alias_plan *plan, const char *obstacle)
{
    *plan = (struct alias_plan){.obstacle = obstacle};
    return NULL;
}

struct alias *alias_attach(struct alias_plan *plan, uintptr_t pinned)
{
    struct view view;

    if (!view_map(pinned, plan->size, &view))
        return refuse(plan, "pinned memory cannot be mapped twice");
    struct alias *alias = record_create(plan->start, pinned, plan->size, &view);
    if (!alias)
        return refuse(plan, "there is no address space for its own pages");

    enter(alias);
    const char *obstacle = alias->obstacle;
    if (obstacle && !alias->holder) {
        report_count(COUNT_refused_swaps, 1);
        log_range(LOG_ERROR, plan->start + alias->size, plan->size - alias->size,
                  "cannot be aliased: %s", obstacle);
    }
    if (!alias->size) {
        record_destroy(alias);
        return refuse(plan, obstacle);
    }
    plan->size = alias->size;
    plan->route = view.route;
    report_alias_route(view.route);
    report_count(COUNT_aliased_bytes, alias->size);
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

/* The program may make no further call. Only a call can give the blocks back, though. */
static void *retry_in_background(void *unused)
{
    for (unsigned wait = FIRST_RETRY_MS;; wait = min_size(2 * (size_t)wait, LAST_RETRY_MS)) {
        struct alias *alias;

        usleep(wait * 1000);
        HOLD_ALIASES();
        state.has_retrier = false;
        LIST_FOREACH (alias, &state.all, link)
            state.has_retrier |= alias->is_put_off && !swap_out(alias);
        if (!state.has_retrier)
            return unused;
    }
}

/* Returns whether the caller is to start the thread that retries. */
static bool put_off(struct alias *alias, const struct lease *lease)
{
    HOLD_ALIASES();
    bool had_retrier = state.has_retrier;

    alias->is_put_off = true;
    if (!alias->lease.block)
        alias->lease = *lease;
    state.put_off_count++;
    state.has_retrier = true;
    return !had_retrier;
}

void alias_detach(struct alias *alias, struct lease *lease)
{
    if (alias_try_detach(alias, lease))
        return;
    report_count(COUNT_deferred_swaps, 1);
    log_range(alias->holder ? LOG_INFO : LOG_ERROR, alias->start + alias->returned,
              alias->size - alias->returned, "stays in pinned memory for now: %s%s",
              alias->obstacle, alias->holder ? " holds its pages" : "");

    bool needs_retrier = put_off(alias, lease);
    *lease = (struct lease){0};

    if (needs_retrier && !thread_start(retry_in_background, "pinshim-return")) {
        HOLD_ALIASES();
        state.has_retrier = false;
    }
}

static void zero_pieces(const struct alias *alias, uintptr_t start, uintptr_t end)
{
    for (size_t i = 0; i < alias->piece_count; i++) {
        const struct piece *piece = &alias->pieces[i];
        uintptr_t from = max_size(start, piece->start);
        uintptr_t to = min_size(end, piece->start + piece->size);

        if (from < to && (piece->protection & PROT_WRITE))
            pages_zero(from, to - from);
    }
}

void alias_discard(uintptr_t start, uintptr_t end)
{
    struct alias *alias;

    if (!state.put_off_count)
        return;
    DEFER_CANCELLATION();
    HOLD_ALIASES();
    LIST_FOREACH (alias, &state.all, link)
        if (alias->is_put_off && overlaps(alias, start, page_up(end)) &&
            pieces_find(alias, PROOF_BY_COMPARING))
            zero_pieces(alias, start, page_up(end));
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

/* Where this byte of the program's belongs in the alias's lease. */
static size_t lease_offset(const struct alias *alias, uintptr_t host)
{
    return alias->pinned - alias->lease.host + (host - alias->start);
}

static struct alias *find_reclaimable(uintptr_t host, size_t size, CUcontext context)
{
    struct alias *alias;

    LIST_FOREACH (alias, &state.all, link)
        if (alias->is_put_off && overlaps(alias, host, host + size) && size <= alias->lease.size &&
            lease_offset(alias, host) <= alias->lease.size - size &&
            pool_lease_is_in(&alias->lease, context) && is_in_place(alias))
            break;
    return alias;
}

bool alias_can_reclaim(uintptr_t host, size_t size, CUcontext context)
{
    HOLD_ALIASES();
    return find_reclaimable(host, size, context);
}

struct alias *alias_reclaim(uintptr_t host, size_t size, CUcontext context, struct alias_plan *plan,
                            struct lease *lease)
{
    if (!state.put_off_count)
        return NULL;
    HOLD_ALIASES();
    struct alias *alias = find_reclaimable(host, size, context);
    if (!alias)
        return NULL;

    alias->is_put_off = false;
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

/* Each call starts at another one, and gives up early, so that many do not slow every call. */
static void retry_some(struct aliases *returned)
{
    HOLD_ALIASES();
    size_t skipped =
        state.put_off_count > FAILURES_IN_A_CALL ? state.retries++ % state.put_off_count : 0;
    size_t failures = 0;

    for (int pass = 0; pass < 2; pass++) {
        size_t seen = 0;
        for (struct alias *alias = LIST_FIRST(&state.all), *next; alias; alias = next) {
            next = LIST_NEXT(alias, link);
            if (!alias->is_put_off || (seen++ < skipped) != pass || failures == FAILURES_IN_A_CALL)
                continue;
            if (!swap_out(alias)) {
                failures++;
                continue;
            }
            unlist(alias);
            LIST_INSERT_HEAD(returned, alias, link);
            state.put_off_count--;
        }
    }
}

void alias_retry(void)
{
    struct aliases returned = LIST_HEAD_INITIALIZER(returned);

    if (state.put_off_count)
        retry_some(&returned);
    for (struct alias *alias; (alias = LIST_FIRST(&returned));) {
        struct lease lease = alias->lease;
        LIST_REMOVE(alias, link);
        finish(alias, &lease);
        pool_give(&lease);
    }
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
    if (step == FORK_PREPARE)
        lock_take(LOCK_ALIASES);
    for (struct alias *alias = LIST_FIRST(&state.all), *next; alias; alias = next) {
        next = LIST_NEXT(alias, link);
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
