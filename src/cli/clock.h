/* The clock in seconds, for timings that are printed. It keeps no state, so no lock. */
#ifndef PINSHIM_CLI_CLOCK_H
#define PINSHIM_CLI_CLOCK_H

#include "os/basics.h"

static inline double clock_seconds(void)
{
    return (double)nanoseconds() * 1e-9;
}

#endif
