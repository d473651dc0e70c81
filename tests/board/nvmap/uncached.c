/* Pinned memory that faults on unaligned access. Every address and size here is odd. */
#include <string.h>

#include "ranges.h"

#define SIZE (MIB - 9)

TEST_ALONE(uncached_memory_is_not_aliased)
{
    uint8_t *start = pages_map(MIB) + 3;
    fixture_context();
    log_capture_begin();
    CUresult result = cu.MemHostRegister(start, SIZE, CU_MEMHOSTREGISTER_DEVICEMAP);
    EXPECT_NO_TEXT(log_capture_end(), ALIASED);
    pattern_fill(start, SIZE / 2, 1);
    memmove(start + 5, start, SIZE / 2);
    EXPECT_PATTERN(start + 5, SIZE / 2, 1);
    if (result != CUDA_SUCCESS) {
        EXPECT_EQ(result, CUDA_ERROR_NOT_SUPPORTED);
        return;
    }
    expect_kernel_reaches(start, SIZE);
    EXPECT_OK(cu.MemHostUnregister(start));
}

TEST_ALONE(copies_work_beside_uncached_memory)
{
    uint8_t *start = pages_map(MIB) + 3;
    fixture_context();
    CUstream stream = fixture_stream();
    CUdeviceptr device = fixture_device_memory(SIZE);
    fixture_register(start, SIZE, 0);
    expect_round_trip(start, SIZE);
    pattern_fill(start, SIZE / 2, 1);
    EXPECT_OK(cu.MemcpyHtoDAsync(device, start, SIZE / 2, stream));
    EXPECT_OK(cu.MemcpyDtoHAsync(start + SIZE / 2 + 1, device, SIZE / 2, stream));
    EXPECT_OK(cu.StreamSynchronize(stream));
    EXPECT_PATTERN(start + SIZE / 2 + 1, SIZE / 2, 1);
}
