/*
 * The results of pinshim-selftest: TAP on stdout as they come, and JUnit at the end. One thread
 * uses this, so no lock.
 */
#ifndef PINSHIM_CLI_SELFTEST_RESULTS_H
#define PINSHIM_CLI_SELFTEST_RESULTS_H

#include <stdbool.h>
#include <stdio.h>

enum verdict {
    PASSED,
    FAILED,
    SKIPPED,
};

void results_begin(void);

/* Says what the tests run on. Empty text is left out. */
void results_note(const char *text);

/* `group` and `name` must last. `detail` is why it failed or was skipped, or else a remark. */
void results_add(const char *group, const char *name, enum verdict verdict, double seconds,
                 const char *detail);

/* Ends the TAP. True if nothing failed. */
bool results_end(void);

void results_write_junit(FILE *file);

#endif
