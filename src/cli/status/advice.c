#include "cli/status/advice.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "os/basics.h"

enum {
    /* In millionths of a core. */
    NOTABLE_CORE_SHARE = 50000
};

__attribute__((format(printf, 2, 3))) static void give(struct advice *advice, const char *format,
                                                       ...)
{
    va_list arguments;

    if (advice->count == COUNT_OF(advice->texts))
        return;
    va_start(arguments, format);
    vsnprintf(advice->texts[advice->count++], sizeof *advice->texts, format, arguments);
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
    const struct figures *figures = &process->figures;
    size_t size;

    if ((size = declined_for(process, "mirror limit")))
        give(
            advice,
            "A range of %s was declined, because it would have to be kept in step by copying and "
            "the limit for that is %s. --mirror-limit %zuM accepts it, for up to twice its size in "
            "extra memory.",
            size_format_roughly(size).text, size_format_roughly(figures->mirror_limit).text,
            round_up(size, MIB) / MIB);
    if (declined_for(process, "--copy-only") || declined_for(process, "no pinned memory"))
        give(advice, "Some ranges could not be pinned. If the program only copies to and from "
                     "them, and no kernel reads them in place, --copy-only accepts them.");
    if (declined_for(process, "overlaps"))
        give(advice, "A range overlapped one that is still registered. If the program frees "
                     "buffers without unregistering them, --drop-stale accepts the new one.");
    if ((size = declined_for(process, "--same-address")))
        give(advice,
             "A range of %s was declined, because it was not allocated as pinned memory. Add "
             "--same-address %zu, and --same-address-early if it is allocated before CUDA starts.",
             size_format_roughly(size).text, size);
    if (figures->totals.sums.declined.registrations && figures->strategy != STRATEGY_AUTO)
        give(advice, "A forced strategy has nothing to fall back on. With --strategy auto, the "
                     "shim may accept ranges that it has declined.");
}

/* The bytes that are mirrored for a reason with these words. */
static size_t mirrored_for(const struct process *process, const char *words)
{
    size_t bytes = 0;

    for (size_t i = 0; i < process->range_count; i++)
        if (process->ranges[i].why_slow && strstr(process->ranges[i].why_slow, words))
            bytes += process->ranges[i].mirrored;
    return bytes;
}

static void advise_on_mirrors(const struct process *process, struct advice *advice)
{
    const struct figures *figures = &process->figures;
    size_t by_option = mirrored_for(process, "turned off") +
                       (figures->alias_route ? mirrored_for(process, "mapped twice") : 0);
    size_t by_ptrace = mirrored_for(process, "ptrace");

    if (by_option)
        give(advice,
             "%s is kept in step by copying, and %s keeps the shim from sharing it with the GPU "
             "instead. Leave that option out, unless the CPU must read this memory fast.",
             size_format_roughly(by_option).text,
             figures->strategy == STRATEGY_MIRROR ? "--strategy mirror" : "--alias-route");
    if (by_ptrace)
        give(advice,
             "%s is kept in step by copying, because the shim may not pause the program's threads. "
             "Run it with no debugger, and let its container or service allow ptrace.",
             size_format_roughly(by_ptrace).text);
    if (!by_option && !by_ptrace &&
        (totals_core_share(&figures->totals) >= NOTABLE_CORE_SHARE ||
         process->recent_core_share >= NOTABLE_CORE_SHARE))
        give(advice, "Much time goes into comparing mirrored memory. Large private buffers, as "
                     "from malloc, need no comparing. If the program can do without registering "
                     "the others, a lower --mirror-limit declines them.");
    if (figures->totals.sums.counters[COUNT_unordered_exchanges])
        give(advice, "A running kernel and the CPU exchanged data through mirrored memory, where "
                     "writes can arrive late and out of order. If that buffer comes from malloc, "
                     "--same-address with its size avoids the mirror.");
}

static void advise_on_copies(const struct process *process, struct advice *advice)
{
    size_t pageable = 0;

    for (size_t i = 0; i < process->range_count; i++)
        if (process->ranges[i].strategy == strategy_name(STRATEGY_PAGEABLE))
            pageable += process->ranges[i].size;
    if (pageable && process->figures.totals.sums.counters[COUNT_staged_copies])
        give(advice,
             "Copies of %s pass through a buffer of the shim's. --strategy mapped makes them "
             "direct, but pins that memory, which a Nano or a TX2 then reads more slowly.",
             size_format_roughly(pageable).text);
}

void advice_for(const struct process *process, struct advice *advice)
{
    advice->count = 0;
    advise_on_declined(process, advice);
    advise_on_mirrors(process, advice);
    advise_on_copies(process, advice);
}
