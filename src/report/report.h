/*
 * What the shim tells of itself, for `pinshim status` and for --report. Any thread may call these;
 * they keep errno, and take no lock but to save the report's file.
 */
#ifndef PINSHIM_REPORT_REPORT_H
#define PINSHIM_REPORT_REPORT_H

#include "report/totals.h"
#include "util/settings.h"

/* The process uses CUDA. The first call says so in the log and begins the figures. */
void report_met_driver(void);

void report_count(enum counter counter, uint64_t amount);
void report_time(enum strategy strategy, uint64_t nanoseconds);
/* A range has moved to the strategy `to`. `cause` is a string literal, as "a kernel was given it".
 */
void report_promotion(const char *cause, enum strategy to, uint64_t nanoseconds);
/* Keeps a copy for `pinshim status`. Call it once. */
void report_kernel_fault(const char *explanation);

/*
 * The shim's use of the CPU. Once that has been over half a core for some seconds, one of these
 * calls logs the cure. The first is for time that any thread has just spent comparing mirrors. The
 * second counts all of the caller's CPU time, and costs a system call: a thread of the shim's own
 * calls it when it starts, and after each round of work.
 */
void report_comparing(uint64_t nanoseconds);
void report_own_thread(void);

void report_alias_route(enum alias_route route);
/* The shim's own blocks, and the program's pages that the driver pins for a registration. */
void report_pinned(ptrdiff_t change);
/* Where the allocator of --same-address keeps the number of bytes that it has pinned. */
_Atomic uint64_t *report_same_address_bytes(void);

struct report_range {
    uintptr_t address;
    size_t size, aliased, mirrored;
    enum strategy strategy;
    const char *why_slow; /* a string literal, or NULL on the fast path */
};

/* A range's place in the figures. It starts as zeros, and one thread uses it at a time. */
struct report_row {
    unsigned number;
};

/* The range has appeared, or changed. */
void report_range(struct report_row *row, const struct report_range *range);
void report_range_gone(struct report_row *row);

/*
 * These three save the report's file if there is one, and so may wait for another process that is
 * saving it. Call them last, and with no lock held.
 */
void report_registration(enum strategy strategy, size_t bytes, uint64_t nanoseconds);
/* `reason` is a string literal. */
void report_declined(const char *reason, size_t bytes);
/* For costs that grow with no registration. It saves at most once a second. */
void report_refresh(void);

/* A forked child reports only what it does itself. */
void report_forget(void);
/* Meeting the driver arranges this by itself; call it to report a process that may not. */
void report_at_exit(void);

#endif
