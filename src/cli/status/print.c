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

static void print_costs(const struct process *process)
{
    const struct totals *totals = &process->figures.totals;
    const struct sums *sums = &totals->sums;
    uint64_t translated = sums->counters[COUNT_translated_launches];
    char recently[64] = "";

    if (process->recent_core_share >= 0)
        snprintf(recently, sizeof recently, "; %.1f%% just now",
                 (double)process->recent_core_share / 1e4);
    print_labelled("Pinned", "%s now, %s at the peak", size_format_roughly(sums->pinned).text,
                   size_format_roughly(sums->peak_pinned).text);
    print_labelled("Comparing", "%.3f s in %.1f s, which is %.1f%% of a core%s",
                   (double)sums->counters[COUNT_compare_nanoseconds] / 1e9,
                   (double)sums->nanoseconds / 1e9, (double)totals_core_share(totals) / 1e4,
                   recently);
    print_labelled("Translated", "%lu launch%s with host addresses", translated,
                   translated == 1 ? "" : "es");
    if (!sums->declined.registrations)
        print_labelled("Declined", "nothing");
    else
        print_labelled("Declined", "%lu registration%s, %s in all", sums->declined.registrations,
                       sums->declined.registrations == 1 ? "" : "s",
                       size_format_roughly(sums->declined.bytes).text);
    for (size_t i = 0; i < MOST_REASONS; i++)
        if (totals->reasons[i].counts[REASON_DECLINED])
            print_labelled("", "%lu: %s", totals->reasons[i].counts[REASON_DECLINED],
                           totals->reasons[i].text);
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
    advice_for(process, &advice);
    for (size_t i = 0; i < advice.count; i++)
        print_labelled("Advice", "%s", advice.texts[i]);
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
    if (process->recent_core_share >= 0)
        printf(",\"recent_core_share\":%f", (double)process->recent_core_share / 1e6);
    printf(",\"advice\":[");
    advice_for(process, &advice);
    for (size_t i = 0; i < advice.count; i++)
        print_string(i ? "," : "", advice.texts[i]);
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
