/*
 * What the shim did and what that cost, for one process or for several, with the report's two
 * forms. Every number is atomic, so that threads count in place; there is no lock.
 */
#ifndef PINSHIM_REPORT_TOTALS_H
#define PINSHIM_REPORT_TOTALS_H

#include "util/options.h"

#include <stdatomic.h>
#include <stdint.h>

/* These names are JSON fields: add, but never rename. */
/* clang-format off */
#define COUNTERS(X)                                                                                \
    X(promotions) X(aliased_bytes) X(mirrored_bytes) X(deferred_swaps) X(pushes) X(pulls)          \
    X(sweeps) X(pinned_bytes_read) X(pinned_bytes_written) X(block_allocations) X(block_reuses)    \
    X(split_copies) X(split_parts) X(staged_copies) X(compare_nanoseconds)                         \
    X(unordered_exchanges) X(translated_launches) X(refused_swaps) X(lost_writes)                  \
    X(cpu_nanoseconds) X(same_address_bytes)
/* clang-format on */

#define BILLION ((uint64_t)1000000000)

#define COUNTER_ID(name) COUNT_##name,
enum counter {
    COUNTERS(COUNTER_ID) COUNTER_COUNT
};

enum {
    REASON_BYTES = 160,
    MOST_REASONS = 64,
    /* Room for either form of the report. */
    TOTALS_TEXT_BYTES = 4096 + 2 * MOST_REASONS * (REASON_BYTES + 32),
};

struct tally {
    _Atomic uint64_t registrations, bytes, nanoseconds;
};

/* The numbers that add up across processes, and nothing else. */
struct sums {
    _Atomic uint64_t processes;
    _Atomic uint64_t nanoseconds; /* since the shim met the driver */
    _Atomic uint64_t pinned, peak_pinned;
    struct tally strategies[STRATEGY_COUNT], declined;
    _Atomic uint64_t counters[COUNTER_COUNT];
};

enum reason_use {
    REASON_DECLINED,
    REASON_PROMOTED,
    REASON_USES
};

/* Why ranges were declined, were promoted, or are slow. */
struct reason {
    atomic_bool in_use; /* set once the text is whole */
    char text[REASON_BYTES];
    _Atomic uint64_t counts[REASON_USES];
    _Atomic uint64_t largest_declined; /* in bytes; not in the report */
};

struct totals {
    struct sums sums;
    _Atomic uint32_t route; /* an enum alias_route */
    struct reason reasons[MOST_REASONS];
};

/* Adds `amounts`, or takes them away if `sign` is -1. Nobody else may be using `totals`. */
void totals_add(struct totals *totals, const struct totals *amounts, int sign);

#define WHOLE_CORE 1000000U

static inline uint64_t core_share(uint64_t busy, uint64_t elapsed)
{
    return elapsed ? (uint64_t)((double)busy / (double)elapsed * WHOLE_CORE) : 0;
}

/* Both fill TOTALS_TEXT_BYTES at most, and return the length. */
size_t totals_as_text(const struct totals *totals, int pid, char *text);
/* `since` is when the report was begun, in nanoseconds after 1970. No newline ends it. */
size_t totals_as_json(const struct totals *totals, int pid, uint64_t since, char *text);

/* Reads what totals_as_json wrote. False, with nothing but zeros, if the text is something else. */
bool totals_from_json(const char *json, struct totals *totals, uint64_t *since);

#endif
