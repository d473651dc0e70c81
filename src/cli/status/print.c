#include "cli/status/print.h"

#include <stdio.h>

#include "cli/escape.h"
#include "cli/labelled.h"
#include "cli/status/advice.h"
#include "os/basics.h"

enum {
    RANGES_ON_SCREEN = 32
};

static void print_ranges(const struct process *process)
{
    size_t shown = min_size(process->range_count, RANGES_ON_SCREEN);
    size_t hidden = process->range_count - shown + process->unlisted_ranges;

    if (!shown && !hidden) {
        print_labelled("Ranges", "none is registered now");
        return;
    }
    printf("%-15s%10s  %-12s%10s %10s  %s\n", "Range at", "Size", "Strategy", "Aliased", "Mirrored",
           "Why it is not on the fast path");
    for (const struct process_range *range = process->ranges; range < process->ranges + shown;
         range++)
        printf("%#-15lx%10s  %-12s%10s %10s  %s\n", range->address,
               size_format_roughly(range->size).text, range->strategy,
               size_format_roughly(range->aliased).text, size_format_roughly(range->mirrored).text,
               range->why_slow ? range->why_slow : "-");
    if (hidden)
        printf("and %zu more; --json lists up to %d\n", hidden, MOST_ROWS);
    putchar('\n');
}

static const char *plural(uint64_t count, const char *ending)
{
    return count == 1 ? "" : ending;
}

static void print_reasons(const struct totals *totals, enum reason_use use)
{
    for (size_t i = 0; i < MOST_REASONS; i++)
        if (totals->reasons[i].counts[use])
            print_labelled("", "%lu: %s", totals->reasons[i].counts[use], totals->reasons[i].text);
}

static void print_costs(const struct process *process)
{
    const struct sums *sums = &process->figures.totals.sums;
    uint64_t translated = sums->counters[COUNT_translated_launches];
    uint64_t registrations = 0, registering = 0;

    for (enum strategy s = 0; s < STRATEGY_COUNT; s++) {
        registrations += sums->strategies[s].registrations;
        registering += sums->strategies[s].nanoseconds;
    }
    print_labelled("Pinned", "%s now, %s at the peak", size_format_roughly(sums->pinned).text,
                   size_format_roughly(sums->peak_pinned).text);
    if (process->figures.settings.same_address)
        print_labelled("Same-address", "%s more is pinned by the allocator",
                       size_format_roughly(sums->counters[COUNT_same_address_bytes]).text);
    print_labelled("CPU", "%.1f%% of a core in the last %d seconds",
                   100.0 * (double)process->recent_core_share / WHOLE_CORE, RECENT_SECONDS);
    print_labelled("Comparing", "%.3f s in %.1f s",
                   (double)sums->counters[COUNT_compare_nanoseconds] / 1e9,
                   (double)sums->nanoseconds / 1e9);
    print_labelled("Registering", "%.3f s for %lu registration%s", (double)registering / 1e9,
                   registrations, plural(registrations, "s"));
    print_labelled("Translated", "%lu launch%s with host addresses", translated,
                   plural(translated, "es"));
}

static void print_events(const struct figures *figures)
{
    const struct sums *sums = &figures->totals.sums;
    uint64_t promoted = sums->counters[COUNT_promotions], lost = sums->counters[COUNT_lost_writes];
    uint64_t declined = sums->declined.registrations;

    if (promoted)
        print_labelled("Promoted", "%lu range%s", promoted, plural(promoted, "s"));
    print_reasons(&figures->totals, REASON_PROMOTED);
    if (!declined)
        print_labelled("Declined", "nothing");
    else
        print_labelled("Declined", "%lu registration%s, %s in all", declined, plural(declined, "s"),
                       size_format_roughly(sums->declined.bytes).text);
    print_reasons(&figures->totals, REASON_DECLINED);
    if (lost)
        print_labelled("Lost", "bytes that the GPU wrote did not reach the program, %lu time%s",
                       lost, plural(lost, "s"));
    if (*figures->kernel_fault)
        print_labelled("Kernel fault", "%s", figures->kernel_fault);
}

void print_as_text(const struct process *process)
{
    struct advice advice;

    if (process->state != PROCESS_WITH_FIGURES) {
        print_labelled("Process", "%d (%s) has the shim, but %s", process->pid, process->name,
                       process->state == PROCESS_WITHOUT_CUDA
                           ? "has not used CUDA"
                           : "its figures need root, or the pinshim that it was started with");
        return;
    }
    print_labelled("Process", "%d (%s)", process->pid, process->name);
    print_ranges(process);
    print_costs(process);
    print_events(&process->figures);
    advice_for(process, &advice);
    for (size_t i = 0; i < advice.count; i++)
        print_labelled("Advice", "%s", advice.list[i].text);
}

static void print_string(const char *before, const char *text)
{
    printf("%s\"", before);
    write_escaped(stdout, SYNTAX_JSON, text);
    putchar('"');
}

static void print_figures_as_json(const struct process *process)
{
    static char totals[TOTALS_TEXT_BYTES];
    struct advice advice;

    printf(",\"ranges\":[");
    for (size_t i = 0; i < process->range_count; i++) {
        const struct process_range *range = &process->ranges[i];
        printf("%s{\"address\":\"%#lx\",\"bytes\":%lu,\"strategy\":\"%s\",\"aliased_bytes\":%lu,"
               "\"mirrored_bytes\":%lu,\"why_slow\":",
               i ? "," : "", range->address, range->size, range->strategy, range->aliased,
               range->mirrored);
        if (range->why_slow)
            print_string("", range->why_slow);
        printf("%s}", range->why_slow ? "" : "null");
    }
    totals_as_json(&process->figures.totals, process->pid, process->figures.since, totals);
    printf("],\"unlisted_ranges\":%zu,\"report\":%s", process->unlisted_ranges, totals);
    printf(",\"recent_core_share\":%f", (double)process->recent_core_share / WHOLE_CORE);
    if (*process->figures.kernel_fault)
        print_string(",\"kernel_fault\":", process->figures.kernel_fault);
    printf(",\"advice\":[");
    advice_for(process, &advice);
    for (size_t i = 0; i < advice.count; i++)
        print_string(i ? "," : "", advice.list[i].text);
    putchar(']');
}

void print_as_json(const struct process *process)
{
    printf("{\"pid\":%d,", process->pid);
    print_string("\"name\":", process->name);
    printf(",\"used_cuda\":%s", process->state > PROCESS_WITHOUT_CUDA ? "true" : "false");
    if (process->state == PROCESS_WITH_FIGURES)
        print_figures_as_json(process);
    putchar('}');
}
