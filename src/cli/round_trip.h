/*
 * The uses of a registered buffer, with the data checked. A failure ends the process, as in
 * require.h. Threads may call these at once, each with a buffer of its own; there is no lock.
 */
#ifndef PINSHIM_CLI_ROUND_TRIP_H
#define PINSHIM_CLI_ROUND_TRIP_H

#include "cli/require.h"

/* All fill the buffer with the pattern of `seed`, and leave it with that of seed + 1. */

/* Uploads the buffer, runs a kernel on the copy, and downloads it. */
void round_trip_by_copies(const struct kernels *kernels, CUstream stream,
                          const struct buffer *buffer, uint32_t seed);

/* Runs a kernel on the buffer itself. */
void round_trip_in_place(const struct kernels *kernels, CUstream stream,
                         const struct buffer *buffer, uint32_t seed);

/* Gives kernels the buffer's host address: as an argument, and inside a struct. */
void round_trip_by_host_address(const struct kernels *kernels, CUstream stream,
                                const struct buffer *buffer, uint32_t seed);

#endif
