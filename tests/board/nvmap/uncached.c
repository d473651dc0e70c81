/* Pinned memory that faults on unaligned access. */
#include <string.h>

#include "ranges.h"

#define SIZE (MIB - 9)

/* Mirroring it and declining it are both right. */
static void expect_no_alias(uint8_t *start, size_t size)
{
    fixture_context();
    log_capture_begin();
    CUresult result = cu.MemHostRegister(start, size, CU_MEMHOSTREGISTER_DEVICEMAP);
    EXPECT_NO_TEXT(log_capture_end(), ALIASED);
    pattern_fill(start, size / 2, 1);
    memmove(start + 5, start, size / 2);
    EXPECT_PATTERN(start + 5, size / 2, 1);
    if (result != CUDA_SUCCESS) {
        EXPECT_EQ(result, CUDA_ERROR_NOT_SUPPORTED);
        return;
    }
    expect_kernel_reaches(start, size);
    EXPECT_OK(cu.MemHostUnregister(start));
}

TEST_ALONE(an_odd_range_is_not_aliased)
{
    expect_no_alias(pages_map(MIB) + 3, SIZE);
}

/* Copying it whole makes only aligned accesses, so the fault would come later. */
TEST_ALONE(whole_pages_are_not_aliased)
{
    expect_no_alias(pages_map(MIB), MIB);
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
