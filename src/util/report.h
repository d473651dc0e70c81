/* Counts what the shim did, and writes it out at exit. Every count is atomic; there is no lock. */
#ifndef PINSHIM_UTIL_REPORT_H
#define PINSHIM_UTIL_REPORT_H

#include "util/settings.h"

#include <stdint.h>

/* These names are JSON fields: add, but never rename. */
/* clang-format off */
#define COUNTERS(X)                                                                                \
    X(promotions) X(aliased_bytes) X(mirrored_bytes) X(deferred_swaps) X(pushes) X(pulls)          \
    X(sweeps) X(pinned_bytes_read) X(pinned_bytes_written) X(block_allocations) X(block_reuses)    \
    X(split_copies) X(split_parts) X(staged_copies)
/* clang-format on */

#define COUNTER_ID(name) COUNT_##name,
enum counter {
    COUNTERS(COUNTER_ID) COUNTER_COUNT
};

void report_count(enum counter counter, uint64_t amount);
void report_registration(enum strategy strategy, size_t bytes, uint64_t nanoseconds);
void report_time(enum strategy strategy, uint64_t nanoseconds);
/* `reason` is a string literal, free of quotes and backslashes. */
void report_declined(const char *reason, size_t bytes);
void report_alias_route(enum alias_route route);

/* A forked child reports only what it does itself. */
void report_forget(void);
/* A registration arranges this by itself; call it to report a process that makes none. */
void report_at_exit(void);

#endif
