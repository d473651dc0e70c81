#include "report/report.h"

#include "os/basics.h"
#include "os/lock.h"
#include "report/advice.h"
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
static struct figures private_figures;
static struct figures *_Atomic shared_figures;

static struct {
    atomic_int met_driver; /* the ID of the process that did, or 0 */
    _Atomic uint64_t saved_at;
    atomic_bool has_advised;
    struct figures_link link;
    _Atomic uint64_t rows_in_use[MOST_ROWS / 64];
    const char *_Atomic reasons[MOST_REASONS];
} own;

/* In a thread of the shim's, its CPU time when that was last counted. Otherwise 0. */
static THREAD_LOCAL uint64_t counted_until;

static struct figures *figures(void)
{
    struct figures *mapped = atomic_load_explicit(&shared_figures, memory_order_acquire);

    return mapped ? mapped : &private_figures;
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
    if (shared_figures)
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

static struct figures *begin_figures(struct figures_link *link)
{
    struct figures *begun = figures_map(link);

    if (!begun)
        return NULL;
    begun->since = nanoseconds_on(CLOCK_REALTIME);
    begun->since_monotonic = nanoseconds();
    begun->settings = *settings();
    totals_add(&begun->totals, &private_figures.totals, 1);
    begun->signature = FIGURES_SIGNATURE;
    return begun;
}

void report_met_driver(void)
{
    if (own.met_driver)
        return;

    /* Threads that meet it together may each map memory, but none waits, and all use the first. */
    int saved = errno;
    struct figures_link link;
    struct figures *begun = begin_figures(&link), *none = NULL;
    if (begun && atomic_compare_exchange_strong(&shared_figures, &none, begun))
        own.link = link;
    else if (begun)
        figures_unmap(begun, &link);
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

static void advise_if_busy(uint64_t elapsed)
{
    uint64_t share = recent_core_share(figures(), elapsed);

    if (share <= WHOLE_CORE / 2 || elapsed < RECENT_SECONDS * BILLION || own.has_advised)
        return;

    struct advice_text advice = advice_on_mirrors(figures(), settings(), share);
    if (*advice.text && !atomic_exchange(&own.has_advised, true))
        log_notice(NOTICE_CPU_USE, "the shim is using %lu%% of a core. %s",
                   share * 100 / WHOLE_CORE, advice.text);
}

static void count_cpu(uint64_t amount)
{
    uint64_t elapsed = nanoseconds() - figures()->since_monotonic, begun = elapsed / BILLION + 1;
    struct cpu_mark *mark = &figures()->cpu_marks[begun % COUNT_OF(figures()->cpu_marks)];
    uint64_t before = atomic_fetch_add(&sums()->counters[COUNT_cpu_nanoseconds], amount);

    if (mark->seconds_begun != begun) {
        mark->cpu_nanoseconds = before;
        mark->seconds_begun = begun;
        advise_if_busy(elapsed);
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
        const char *known = own.reasons[i];
        if (!known && atomic_compare_exchange_strong(&own.reasons[i], &known, text)) {
            /* It is written into JSON as it stands. */
            for (size_t at = 0; text[at] && at < REASON_BYTES - 1; at++)
                reason->text[at] = strchr("\"\\", text[at]) ? '\'' : text[at];
            reason->in_use = true;
            return i + 1;
        }
        if (known == text || !strcmp(known, text))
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
    report_met_driver();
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
    struct figures *parents = shared_figures;

    /* A child of a process without CUDA should not pay for touching these pages. */
    if (!parents && !own.met_driver)
        return;
    if (parents)
        figures_unmap(parents, &own.link);
    shared_figures = NULL;
    memset(&private_figures.totals, 0, sizeof private_figures.totals);
    memset(&own, 0, sizeof own);
    report_file_forked();
}
