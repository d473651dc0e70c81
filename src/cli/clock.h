/* The tools' clock. It keeps no state, so no lock. */
#ifndef PINSHIM_CLI_CLOCK_H
#define PINSHIM_CLI_CLOCK_H

#include <time.h>

static inline double clock_seconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

#endif
