#include "report/advice.h"

#include <stdio.h>
#include <string.h>

#define NOTABLE_SHARE (WHOLE_CORE / 10)

uint64_t recent_core_share(const struct figures *figures, uint64_t elapsed)
{
    uint64_t first = elapsed / BILLION - min_size(elapsed / BILLION, RECENT_SECONDS);
    uint64_t now = figures->totals.sums.counters[COUNT_cpu_nanoseconds], then = now;

    for (size_t i = 0; i < COUNT_OF(figures->cpu_marks); i++)
        if (figures->cpu_marks[i].seconds_begun > first)
            then = min_size(then, figures->cpu_marks[i].cpu_nanoseconds);
    return core_share(now - then, elapsed - first * BILLION);
}

/* Of the ranges that have more than `above` mirrored, for a reason with these words if any. */
static size_t mirrored_bytes(const struct figures *figures, size_t above, const char *words)
{
    size_t bytes = 0;

    for (const struct figures_row *row = figures->rows; row < figures->rows + MOST_ROWS; row++) {
        uint32_t reason = row->why_slow - 1;
        if (row->size && row->mirrored > above &&
            (!words || (reason < MOST_REASONS && memmem(figures->totals.reasons[reason].text,
                                                        REASON_BYTES, words, strlen(words)))))
            bytes += row->mirrored;
    }
    return bytes;
}

struct advice_text advice_on_mirrors(const struct figures *figures, const struct settings *settings,
                                     uint64_t share)
{
    size_t all = mirrored_bytes(figures, 0, NULL);
    size_t large = mirrored_bytes(figures, SMALL_MIRROR, NULL);
    size_t by_ptrace = mirrored_bytes(figures, 0, "ptrace");
    size_t by_option = mirrored_bytes(figures, 0, "turned off") +
                       (settings->alias_route ? mirrored_bytes(figures, 0, "mapped twice") : 0);
    bool is_costly = share >= NOTABLE_SHARE;
    /* Where time is being lost, a cure for the lesser part of the bytes is none. */
    size_t least = is_costly ? all / 2 : 0;
    struct advice_text advice = {""};

    if (by_option > least)
        snprintf(advice.text, sizeof advice.text,
                 "%s is mirrored because of %s. Without that option the GPU shares those pages, "
                 "which takes less memory and no comparing, but a Nano's CPU reads them slower.",
                 size_format_roughly(by_option).text,
                 settings->strategy == STRATEGY_MIRROR ? "--strategy mirror" : "--alias-route");
    else if (by_ptrace > least)
        snprintf(
            advice.text, sizeof advice.text,
            "%s is mirrored because the shim may not pause the program's threads. Run it with "
            "no debugger, and let its container or service allow ptrace. That saves memory too.",
            size_format_roughly(by_ptrace).text);
    else if (is_costly && large > least && settings->reach == REACH_ALL)
        snprintf(advice.text, sizeof advice.text,
                 "Every launch and wait compares %s of large mirrors. If kernels find them only "
                 "through their arguments, and never through an address that is stored in memory, "
                 "--reach arguments compares only those that a launch names, at no cost in memory.",
                 size_format_roughly(large).text);
    else if (is_costly && all)
        snprintf(advice.text, sizeof advice.text,
                 "%s is mirrored, and no further option avoids comparing it. The program could "
                 "register less at once, or use private page-aligned buffers of 16 KiB or more, "
                 "which need no comparing and no extra memory.",
                 size_format_roughly(all).text);
    return advice;
}
