/* Checks that the GPU and the host see the same bytes of a range, in the current context. */
#ifndef PINSHIM_TEST_TRANSFER_H
#define PINSHIM_TEST_TRANSFER_H

#include <stddef.h>
#include <stdint.h>

#define EXPECT_INVALID(call) EXPECT_EQ(call, CUDA_ERROR_INVALID_VALUE)
#define EXPECT_TAKEN(call) EXPECT_EQ(call, CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED)
#define EXPECT_UNKNOWN(call) EXPECT_EQ(call, CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED)

/* An upload delivers what the range holds now. Does not write to it. */
void expect_uploads(const uint8_t *start, size_t size);
/* Overwrites the range, uploads it, and downloads other bytes into it. */
void expect_round_trip(uint8_t *start, size_t size);
/* Overwrites the range, and has a kernel update it in place. Needs the fixture's context. */
void expect_kernel_reaches(uint8_t *start, size_t size);

#endif
