/*
 * One look at a running process's figures (report/figures.h). It neither stops nor signals the
 * process, and starts from /proc/PID/maps, so it shows nothing to whoever may not read that.
 */
#ifndef PINSHIM_CLI_STATUS_PROCESS_H
#define PINSHIM_CLI_STATUS_PROCESS_H

#include "report/figures.h"

/* Each tells more than the one before. */
enum process_state {
    PROCESS_GONE,
    PROCESS_FORBIDDEN,
    PROCESS_WITHOUT_SHIM,
    PROCESS_WITHOUT_CUDA,
    PROCESS_WITH_UNREADABLE_FIGURES,
    PROCESS_WITH_FIGURES,
};

struct process_range {
    uint64_t address, size, aliased, mirrored;
    const char *strategy;
    const char *why_slow; /* NULL on the fast path */
};

struct process {
    int pid;
    enum process_state state;
    char name[32];

    /* The rest needs PROCESS_WITH_FIGURES. Its texts and enums have been made safe to use. */
    struct figures figures;
    /* Those that cost most come first. */
    struct process_range ranges[MOST_ROWS];
    size_t range_count, unlisted_ranges;
    uint64_t recent_core_share;
};

/* The process that a thread belongs to, or the same ID if that cannot be learnt. */
int process_of_thread(int thread);

void process_look(int pid, struct process *process);

#endif
