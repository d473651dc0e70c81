#include "cli/status/advice.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "os/basics.h"

__attribute__((format(printf, 2, 3))) static void give(struct advice *advice, const char *format,
                                                       ...)
{
    va_list arguments;

    if (advice->count == COUNT_OF(advice->list))
        return;
    va_start(arguments, format);
    vsnprintf(advice->list[advice->count++].text, sizeof advice->list->text, format, arguments);
    va_end(arguments);
}

/* The largest range that was declined for a reason with these words; 0 if none was. */
static size_t declined_for(const struct process *process, const char *words)
{
    const struct reason *reasons = process->figures.totals.reasons;
    size_t largest = 0;

    for (size_t i = 0; i < MOST_REASONS; i++)
        if (reasons[i].counts[REASON_DECLINED] && strstr(reasons[i].text, words))
            largest = max_size(largest, reasons[i].largest_declined);
    return largest;
}

static void advise_on_declined(const struct process *process, struct advice *advice)
{
    const struct settings *given = &process->figures.settings;
    size_t size;

    if ((size = declined_for(process, "mirror limit")))
        give(advice,
             "A range of %s was declined, because it would have to be mirrored and the limit for "
             "that is %s. If the program cannot do without it, --mirror-limit %zuM accepts it, for "
             "%s more memory and time in every frame.",
             size_format_roughly(size).text, size_format_roughly(given->mirror_limit).text,
             round_up(size, MIB) / MIB, size_format_roughly(2 * size).text);
    if (!given->copy_only &&
        (declined_for(process, "--copy-only") || declined_for(process, "no pinned memory")))
        give(advice, "Some ranges could not be pinned. If the program only copies to and from "
                     "them, and no kernel reads them in place, --copy-only accepts them, at no "
                     "cost in memory.");
    if (!given->drop_stale && declined_for(process, "overlaps"))
        give(advice, "A range overlapped one that is still registered. If the program frees "
                     "buffers without unregistering them, --drop-stale accepts the new one, and "
                     "frees the old one's pinned memory.");
    if (process->figures.totals.sums.declined.registrations && given->strategy != STRATEGY_AUTO)
        give(advice,
             "A forced strategy has nothing to fall back on. Without --strategy, the shim "
             "may accept ranges that it has declined, for up to twice their size in memory.");
}

/* A forced strategy declines what it cannot serve, so it is advised only where it serves all. */
static void advise_on_copies(const struct process *process, struct advice *advice)
{
    const struct settings *given = &process->figures.settings;
    const struct sums *sums = &process->figures.totals.sums;
    size_t pageable = 0, largest = 0;

    for (size_t i = 0; i < process->range_count; i++) {
        largest = max_size(largest, process->ranges[i].size);
        if (process->ranges[i].strategy == strategy_name(STRATEGY_PAGEABLE))
            pageable += process->ranges[i].size;
    }
    if (pageable && sums->counters[COUNT_staged_copies] && largest <= given->mirror_limit &&
        !given->copy_only && !given->same_address && !sums->declined.registrations &&
        !process->unlisted_ranges)
        give(advice,
             "Copies of %s pass through a buffer of the shim's. --strategy mapped makes them "
             "direct. It pins that memory, which a Nano or a TX2 then reads more slowly, and takes "
             "up to %s more if the ranges are shared or small.",
             size_format_roughly(pageable).text, size_format_roughly(2 * pageable).text);
}

void advice_for(const struct process *process, struct advice *advice)
{
    const struct figures *figures = &process->figures;
    struct advice_text on_mirrors =
        advice_on_mirrors(figures, &figures->settings, process->recent_core_share);

    advice->count = 0;
    advise_on_declined(process, advice);
    if (*on_mirrors.text)
        give(advice, "%s", on_mirrors.text);
    if (figures->totals.sums.counters[COUNT_unordered_exchanges])
        give(advice, "A running kernel and the CPU exchanged data through mirrored memory, where "
                     "writes arrive late. A private page-aligned buffer of 16 KiB or more needs no "
                     "mirror, and no extra memory.");
    advise_on_copies(process, advice);
}
