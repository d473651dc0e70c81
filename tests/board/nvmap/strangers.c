/* Another owner's dma-buf has the same inode and name as pinned memory, and must be left alone. */
#include <sys/ioctl.h>

#include "buffers.h"
#include "ranges.h"

/* The address still shows the buffer's own pages, which hold this pattern. */
static void expect_still_mapped(uint8_t *pages, int buffer, uint32_t seed)
{
    uint8_t *owners = buffer_map(buffer, NVMAP_MODEL_WRITE_COMBINED, NULL);
    EXPECT_PATTERN(owners, BUFFER_SIZE, seed);
    pattern_fill(owners, BUFFER_SIZE, seed + 1);
    EXPECT_PATTERN(pages, BUFFER_SIZE, seed + 1);
}

TEST_ALONE(a_strangers_buffer_is_not_taken_for_the_block)
{
    uint8_t *pages = pages_map(BUFFER_SIZE);
    fixture_context();
    int older = buffer_open();
    uint8_t *first = buffer_map(older, NVMAP_MODEL_WRITE_COMBINED, NULL);
    pattern_fill(first, BUFFER_SIZE, 1);
    register_aliased(pages, BUFFER_SIZE);
    expect_kernel_reaches(pages, BUFFER_SIZE);
    EXPECT_OK(cu.MemHostUnregister(pages));
    expect_still_mapped(first, older, 1);
}

TEST_ALONE(a_strangers_buffer_mapped_over_an_alias_is_not_replaced)
{
    uint8_t *pages = pages_map(BUFFER_SIZE);
    int buffer = buffer_open();
    fixture_context();
    register_aliased(pages, BUFFER_SIZE);
    pattern_fill(buffer_map(buffer, NVMAP_MODEL_WRITE_COMBINED, pages), BUFFER_SIZE, 1);
    EXPECT_OK(cu.MemHostUnregister(pages));
    expect_still_mapped(pages, buffer, 1);
}

TEST_ALONE(no_block_leaks_beside_a_strangers_buffer)
{
    uint8_t *pages = pages_map(BUFFER_SIZE);
    long long first = 0;
    fixture_context();
    buffer_map(buffer_open(), NVMAP_MODEL_WRITE_COMBINED, NULL);
    for (int round = 0; round < 20; round++) {
        register_aliased(pages, BUFFER_SIZE);
        EXPECT_OK(cu.MemHostUnregister(pages));
        first = round ? first : sim_count("pinned_bytes");
    }
    EXPECT_LE(sim_count("pinned_bytes"), first);
}

/* Mirroring it and declining it are both right. */
TEST_ALONE(a_registered_buffer_meets_no_exclusive_store)
{
    int buffer = buffer_open();
    uint8_t *pages = buffer_map(buffer, NVMAP_MODEL_WATCHED, NULL);
    fixture_context();
    CUresult result = cu.MemHostRegister(pages, BUFFER_SIZE, CU_MEMHOSTREGISTER_DEVICEMAP);
    if (result == CUDA_SUCCESS) {
        EXPECT_OK(kernel_launch(fixture_kernels()->fill_u32, NULL, fixture_device_pointer(pages),
                                BUFFER_SIZE / 4, UINT32_MAX, 0));
        EXPECT_OK(cu.CtxSynchronize());
        EXPECT_EQ(pages[BUFFER_SIZE - 1], UINT8_MAX);
        EXPECT_OK(cu.MemHostUnregister(pages));
    } else {
        EXPECT_EQ(result, CUDA_ERROR_NOT_SUPPORTED);
    }
    EXPECT_EQ(ioctl(buffer, NVMAP_MODEL_COUNT_EXCLUSIVES), 0);
    pattern_fill(pages, BUFFER_SIZE, 1);
    expect_still_mapped(pages, buffer, 1);
}
