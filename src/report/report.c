#include "report/report.h"

#include "os/basics.h"
#include "os/lock.h"
#include "report/figures.h"
#include "report/report_file.h"
#include "util/log.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    NO_ROW = MOST_ROWS + 1
};

/* Where the figures are until the driver is met, and for good if no memory can be mapped. */
static struct figures unpublished;
static struct figures *_Atomic published;

static struct {
    atomic_int met_driver; /* the ID of the process that did, or 0 */
    _Atomic uint64_t saved_at;
    atomic_bool has_kernel_fault;
    _Atomic uint64_t rows_in_use[MOST_ROWS / 64];
    const char *_Atomic reasons[MOST_REASONS];
} own;

/* In a thread of the shim's, its CPU time when that was last counted. Otherwise 0. */
static THREAD_LOCAL uint64_t counted_until;

static struct figures *figures(void)
{
    struct figures *mapped = atomic_load_explicit(&published, memory_order_acquire);

    return mapped ? mapped : &unpublished;
}

static struct sums *sums(void)
{
    return &figures()->totals.sums;
}

static void add(_Atomic uint64_t *sum, uint64_t amount)
{
    atomic_fetch_add_explicit(sum, amount, memory_order_relaxed);
}

static void raise_to(_Atomic uint64_t *peak, uint64_t value)
{
    for (uint64_t seen = *peak; seen < value && !atomic_compare_exchange_weak(peak, &seen, value);)
        continue;
}

static void save(enum report_moment moment)
{
    DEFER_CANCELLATION();
    struct settings wanted = settings_peek();
    int saved = errno;

    /* A child of a raw clone ran no fork handler, and still has its parent's figures. */
    if (own.met_driver && own.met_driver != getpid())
        return;
    own.saved_at = nanoseconds();
    if (published)
        sums()->nanoseconds = own.saved_at - figures()->since_monotonic;
    if (wanted.report)
        report_file_save(&wanted, &figures()->totals, moment);
    errno = saved;
}

static void save_if_wanted(void)
{
    if (settings()->report_file)
        save(REPORT_WHILE_RUNNING);
}

static void save_at_exit(void)
{
    save(REPORT_AT_EXIT);
}

void report_at_exit(void)
{
    static atomic_bool arranged;

    if (!atomic_exchange(&arranged, true))
        atexit(save_at_exit);
}

static struct figures *begin_figures(void)
{
    struct figures *begun = figures_map();

    if (!begun)
        return NULL;
    begun->since = nanoseconds_on(CLOCK_REALTIME);
    begun->since_monotonic = nanoseconds();
    begun->mirror_limit = settings()->mirror_limit;
    begun->strategy = settings()->strategy;
    begun->alias_route = settings()->alias_route;
    totals_add(&begun->totals, &unpublished.totals, 1);
    begun->signature = FIGURES_SIGNATURE;
    return begun;
}

void report_met_driver(void)
{
    if (own.met_driver)
        return;

    /* Threads that meet it together may each map memory, but none waits, and all use the first. */
    int saved = errno;
    struct figures *begun = begin_figures(), *none = NULL;
    if (begun && !atomic_compare_exchange_strong(&published, &none, begun))
        figures_unmap(begun);
    sums()->processes = 1;
    if (!atomic_exchange(&own.met_driver, getpid())) {
        log_line(LOG_INFO, "met the CUDA driver (pinshim " PINSHIM_VERSION ")");
        if (settings()->report)
            report_at_exit();
        save_if_wanted();
    }
    errno = saved;
}

void report_count(enum counter counter, uint64_t amount)
{
    if (amount)
        add(&sums()->counters[counter], amount);
}

void report_time(enum strategy strategy, uint64_t nanoseconds)
{
    add(&sums()->strategies[strategy].nanoseconds, nanoseconds);
}

static void count_cpu(uint64_t amount)
{
    uint64_t second = (nanoseconds() - figures()->since_monotonic) / BILLION;
    struct cpu_mark *mark = &figures()->cpu_marks[second % (RECENT_SECONDS + 1)];
    uint64_t before = atomic_fetch_add(&sums()->counters[COUNT_cpu_nanoseconds], amount);

    if (mark->second != second) {
        mark->cpu_nanoseconds = before;
        mark->second = second;
    }
}

void report_comparing(uint64_t nanoseconds)
{
    report_count(COUNT_compare_nanoseconds, nanoseconds);
    if (!counted_until)
        count_cpu(nanoseconds);
}

void report_own_thread(void)
{
    uint64_t now = nanoseconds_on(CLOCK_THREAD_CPUTIME_ID) | 1;

    count_cpu(now - counted_until);
    counted_until = now;
}

void report_kernel_fault(const char *explanation)
{
    if (!atomic_exchange(&own.has_kernel_fault, true))
        memcpy(figures()->kernel_fault, explanation, strnlen(explanation, FAULT_TEXT_BYTES - 1));
}

void report_alias_route(enum alias_route route)
{
    figures()->totals.route = route;
}

void report_pinned(ptrdiff_t change)
{
    report_met_driver();

    uint64_t before = atomic_fetch_add(&sums()->pinned, (uint64_t)change);
    raise_to(&sums()->peak_pinned, before + (uint64_t)change);
}

_Atomic uint64_t *report_same_address_bytes(void)
{
    return &sums()->counters[COUNT_same_address_bytes];
}

/* 1 + the place of the text among the reasons, where it is added if need be; 0 if they are full. */
static unsigned reason_number(const char *text)
{
    for (unsigned i = 0; i < MOST_REASONS; i++) {
        struct reason *reason = &figures()->totals.reasons[i];
        const char *held = own.reasons[i];
        if (!held && atomic_compare_exchange_strong(&own.reasons[i], &held, text)) {
            /* It is written into JSON as it stands. */
            for (size_t at = 0; text[at] && at < REASON_BYTES - 1; at++)
                reason->text[at] = strchr("\"\\", text[at]) ? '\'' : text[at];
            reason->in_use = true;
            return i + 1;
        }
        if (held == text || !strcmp(held, text))
            return i + 1;
    }
    return 0;
}

void report_promotion(const char *cause, enum strategy to, uint64_t nanoseconds)
{
    unsigned number = reason_number(cause);

    if (number)
        add(&figures()->totals.reasons[number - 1].counts[REASON_PROMOTED], 1);
    report_count(COUNT_promotions, 1);
    report_time(to, nanoseconds);
}

static unsigned take_row(void)
{
    for (unsigned word = 0; word < COUNT_OF(own.rows_in_use); word++) {
        for (uint64_t used = own.rows_in_use[word]; ~used;) {
            unsigned bit = (unsigned)__builtin_ctzll(~used);
            if (atomic_compare_exchange_weak(&own.rows_in_use[word], &used, used | 1ULL << bit))
                return 1 + word * 64 + bit;
        }
    }
    return NO_ROW;
}

void report_range(struct report_row *row, const struct report_range *range)
{
    int saved = errno;

    report_met_driver();
    if (published)
        figures_guard(published);
    errno = saved;
    if (!row->number) {
        row->number = take_row();
        figures()->ranges++;
    }
    if (row->number == NO_ROW)
        return;

    struct figures_row *shown = &figures()->rows[row->number - 1];
    shown->size = 0;
    shown->address = range->address;
    shown->aliased = range->aliased;
    shown->mirrored = range->mirrored;
    shown->strategy = range->strategy;
    shown->why_slow = range->why_slow ? reason_number(range->why_slow) : 0;
    shown->size = range->size;
}

void report_range_gone(struct report_row *row)
{
    if (!row->number)
        return;
    if (row->number != NO_ROW) {
        unsigned index = row->number - 1;
        figures()->rows[index].size = 0;
        own.rows_in_use[index / 64] &= ~(1ULL << index % 64);
    }
    figures()->ranges--;
    row->number = 0;
}

static void count_and_save(struct tally *tally, size_t bytes)
{
    add(&tally->registrations, 1);
    add(&tally->bytes, bytes);
    save_if_wanted();
}

void report_registration(enum strategy strategy, size_t bytes, uint64_t nanoseconds)
{
    report_met_driver();
    report_time(strategy, nanoseconds);
    count_and_save(&sums()->strategies[strategy], bytes);
}

void report_declined(const char *reason, size_t bytes)
{
    report_met_driver();

    unsigned number = reason_number(reason);
    if (number) {
        add(&figures()->totals.reasons[number - 1].counts[REASON_DECLINED], 1);
        raise_to(&figures()->totals.reasons[number - 1].largest_declined, bytes);
    }
    count_and_save(&sums()->declined, bytes);
}

void report_refresh(void)
{
    if (settings()->report_file && nanoseconds() - own.saved_at >= BILLION)
        save(REPORT_WHILE_RUNNING);
}

void report_forget(void)
{
    struct figures *parents = published;

    /* A child of a process without CUDA should not pay for touching these pages. */
    if (!parents && !own.met_driver)
        return;
    if (parents)
        figures_unmap(parents);
    published = NULL;
    memset(&unpublished.totals, 0, sizeof unpublished.totals);
    memset(&own, 0, sizeof own);
    report_file_forked();
}
