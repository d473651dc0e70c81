/* One round of GPU work on a buffer. Call from one thread at a time. */
#ifndef PINSHIM_TEST_ROUND_H
#define PINSHIM_TEST_ROUND_H

#include <stddef.h>
#include <stdint.h>

#define ROUND_STRIDE 1024

/* Registers, has a kernel add 1 to the first byte of each stride, and unregisters. A CUresult. */
int gpu_round(void *bytes, size_t size);
int Java_Rounds_gpuRound(void *environment, void *class, int64_t address, int64_t size);

#endif
