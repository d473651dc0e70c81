#include "transfer.h"

#include "fixture.h"
#include "harness.h"
#include "host.h"

#include <stdlib.h>

/* Ordinary memory. Kept from call to call, because fresh pages cost more than the copies do. */
static uint8_t *scratch(size_t size)
{
    static uint8_t *bytes;
    static size_t capacity;
    if (size > capacity) {
        free(bytes);
        bytes = malloc(size);
        capacity = size;
    }
    if (!bytes)
        abort();
    return bytes;
}

static void expect_uploads_through(CUdeviceptr device, const uint8_t *start, size_t size)
{
    uint8_t *uploaded = scratch(size);
    EXPECT_OK(cu.MemcpyHtoD(device, start, size));
    EXPECT_OK(cu.MemcpyDtoH(uploaded, device, size));
    EXPECT_BYTES(uploaded, start, size);
}

void expect_uploads(const uint8_t *start, size_t size)
{
    CUdeviceptr device = 0;
    EXPECT_OK(cu.MemAlloc(&device, size));
    expect_uploads_through(device, start, size);
    EXPECT_OK(cu.MemFree(device));
}

void expect_round_trip(uint8_t *start, size_t size)
{
    static uint32_t seed = 1000;
    CUdeviceptr device = 0;
    EXPECT_OK(cu.MemAlloc(&device, size));
    pattern_fill(start, size, seed++);
    expect_uploads_through(device, start, size);

    pattern_fill(start, size, seed++);
    EXPECT_OK(cu.MemcpyDtoH(start, device, size));
    EXPECT_BYTES(start, scratch(size), size);
    EXPECT_OK(cu.MemFree(device));
}

void expect_kernel_reaches(uint8_t *start, size_t size)
{
    /* Odd, so that it visits every page, and at a different offset in each. */
    size_t stride = size > 4 * KIB ? 61 : 1, count = (size - 1) / stride + 1;
    uint8_t *wanted = scratch(size);
    CUdeviceptr device = fixture_device_pointer(start);
    pattern_fill(start, size, 2000);
    pattern_fill(wanted, size, 2000);
    for (size_t i = 0; i < count; i++)
        wanted[i * stride] += 3;
    EXPECT_OK(kernel_launch(fixture_kernels()->add_u8, NULL, device, device, count, stride, 3));
    EXPECT_OK(cu.CtxSynchronize());
    EXPECT_BYTES(start, wanted, size);
}
