/*
 * A process's live figures, in memory that `pinshim status` reads without its help.
 *
 * The memory is a file that is removed as soon as it is made, so it ends with the process. The
 * reader opens it by way of a descriptor in /proc/PID/fd, which the kernel shows only to those who
 * may read /proc/PID/maps. Without that descriptor it needs /proc/PID/mem, and a debugger's rights.
 * A System V segment or a memfd would not do: systemd's SystemCallFilter=~@ipc kills for both.
 *
 * The shim and the reader trust nothing in it. Writers use
 * atomics, and the reader drops a row that differs between two looks; there is no lock.
 */
#ifndef PINSHIM_REPORT_FIGURES_H
#define PINSHIM_REPORT_FIGURES_H

#include "report/totals.h"

#include <sys/types.h>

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

/* What the counter was when it first grew in a second, and how many had begun then. */
struct cpu_mark {
    _Atomic uint64_t cpu_nanoseconds, seconds_begun;
};

struct figures {
    uint64_t signature;
    uint64_t since, since_monotonic; /* when the shim met the driver, on the two clocks */
    struct settings settings;        /* whose pointers mean nothing to a reader */
    _Atomic uint64_t ranges;         /* with those that found no row */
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

struct figures_link {
    int descriptor;
    dev_t device;
    ino_t inode;
};

/* A file that outgrows RLIMIT_FSIZE ends the program with SIGXFSZ. */
bool file_size_is_allowed(size_t size);

/* Zeroed memory for the figures, or NULL. */
struct figures *figures_map(struct figures_link *link);
void figures_unmap(struct figures *figures, const struct figures_link *link);

#endif
