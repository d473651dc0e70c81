/*
 * Writes the report. A regular file is kept current, and holds the sum of all the processes that
 * name it. Anything else is added to once, at exit. LOCK_REPORT keeps threads apart, and
 * flock the processes; the wait for both is bounded.
 */
#ifndef PINSHIM_REPORT_REPORT_FILE_H
#define PINSHIM_REPORT_REPORT_FILE_H

#include "report/totals.h"

enum report_moment {
    REPORT_WHILE_RUNNING,
    REPORT_AT_EXIT
};

/* `live` counts no process if this one has not used CUDA. */
void report_file_save(const struct settings *settings, const struct totals *live,
                      enum report_moment moment);
void report_file_forked(void);

#endif
