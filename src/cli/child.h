/*
 * Runs the tool again as a child process, with or without the shim, so that a crash or a hang
 * costs one answer and not the rest. Only the tool's main thread uses this, so no lock.
 */
#ifndef PINSHIM_CLI_CHILD_H
#define PINSHIM_CLI_CHILD_H

#include <stdbool.h>
#include <stdio.h>
#include <sys/types.h>

#include "report/totals.h"

/* A child is started as: TOOL --child JOB DETAIL */
#define CHILD_OPTION "--child"

struct child_request {
    const char *job, *detail;
    bool with_shim;
    /* The shim's options. NULL leaves one as the user set it. */
    const char *strategy, *alias_route;
};

enum child_outcome {
    CHILD_SUCCEEDED,
    CHILD_FAILED,
    CHILD_CRASHED,
    CHILD_TIMED_OUT,
};

struct child {
    /* Set by child_finish(). */
    enum child_outcome outcome;
    char output[4096];
    /* Why it did not succeed: its last line on stderr, or what ended it. */
    char complaint[512];
    /* The shim's report, or zeros. */
    struct totals report;

    pid_t pid;
    uint64_t deadline;
    FILE *output_file, *error_file, *report_file;
};

/* Whether the launcher named a shim, which it does unless it was given --no-shim. */
bool child_has_shim(void);

void child_start(struct child *child, const struct child_request *request);
void child_finish(struct child *child);

/* The strategies that the child's ranges got, such as "chunked and mapped"; empty if none. */
void child_strategies(const struct child *child, char *text, size_t size);

static inline uint64_t child_count(const struct child *child, enum counter counter)
{
    return child->report.sums.counters[counter];
}

/* "mremap" or "descriptor" if the shim aliased any of the child's pages, else "none". */
const char *child_alias_route(const struct child *child);

#endif
