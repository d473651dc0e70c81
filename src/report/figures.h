/*
 * A process's live figures, in memory that `pinshim status` reads without its help.
 *
 * The memory is a System V segment that is marked for removal as soon as it is made. So it has no
 * name and no descriptor, ends with the process, and can be read by its owner even where ptrace is
 * restricted. /proc/PID/maps gives its ID. A process that is closed to its own user gets shared
 * anonymous memory instead, which only /proc/PID/mem reaches.
 *
 * The shim takes no address or index from it, and the reader trusts nothing in it. Writers use
 * atomics, and the reader drops a row that differs between two looks; there is no lock.
 */
#ifndef PINSHIM_REPORT_FIGURES_H
#define PINSHIM_REPORT_FIGURES_H

#include "report/totals.h"

enum {
    MOST_ROWS = 4096,
    RECENT_SECONDS = 3,
    FAULT_TEXT_BYTES = 640,
};

struct figures_row {
    _Atomic uint64_t size; /* 0 while the row is free or being written */
    _Atomic uint64_t address, aliased, mirrored;
    _Atomic uint32_t strategy;
    _Atomic uint32_t why_slow; /* 1 + its place among the totals' reasons, or 0 */
};

/* What `cpu_nanoseconds` was when it first grew in a second. Seconds count from since_monotonic. */
struct cpu_mark {
    _Atomic uint64_t second, cpu_nanoseconds;
};

struct figures {
    uint64_t signature;
    uint64_t since, since_monotonic; /* when the shim met the driver, on the two clocks */
    uint64_t mirror_limit;
    uint32_t strategy, alias_route; /* the settings */
    _Atomic uint64_t ranges;        /* with those that found no row */
    struct cpu_mark cpu_marks[RECENT_SECONDS + 1];
    char kernel_fault[FAULT_TEXT_BYTES];
    struct totals totals;
    struct figures_row rows[MOST_ROWS];
};

/* A build with another layout, such as one more counter, differs in the lower half. */
#define FIGURES_SIGNATURE (0x70696e7301000000U + sizeof(struct figures))
/* Whole pages of any size, so that the reader knows the mapping by its length. */
#define FIGURES_BYTES ((size_t)192 << 10)
_Static_assert(sizeof(struct figures) <= FIGURES_BYTES, "the figures have outgrown their memory");

/* Zeroed memory for the figures, or NULL. */
struct figures *figures_map(void);
/* Takes them out of the user's reach if the process has since closed itself to that user. */
void figures_guard(struct figures *figures);
void figures_unmap(struct figures *figures);

#endif
