/*
 * What a process's mirrors cost now, and what would make them cheaper, for `pinshim status` and for
 * the shim's own line. No advice may end a program that works, or name an option that was given. No
 * state.
 */
#ifndef PINSHIM_REPORT_ADVICE_H
#define PINSHIM_REPORT_ADVICE_H

#include "report/figures.h"

struct advice_text {
    char text[400]; /* empty if there is nothing to advise */
};

/* The shim's use of the CPU in the last RECENT_SECONDS, at `elapsed` after since_monotonic. */
uint64_t recent_core_share(const struct figures *figures, uint64_t elapsed);

struct advice_text advice_on_mirrors(const struct figures *figures, const struct settings *settings,
                                     uint64_t share);

#endif
