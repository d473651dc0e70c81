/* cuMemHostAlloc memory. The same cases run on the simulated driver and on the model. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "boards.h"

#define SIZE (3 * MIB)

static uint8_t *allocate(size_t size, unsigned flags)
{
    void *block;
    EXPECT_OK(cu.MemHostAlloc(&block, size, flags));
    return block;
}

TEST(pinned_memory_answers_as_an_allocation)
{
    unsigned flags;
    fixture_context();
    uint8_t *block = allocate(SIZE, CU_MEMHOSTALLOC_PORTABLE);
    EXPECT_OK(cu.MemHostGetFlags(&flags, block + 1));
    EXPECT_EQ(flags, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
    EXPECT_EQ(fixture_device_pointer(block), block);
    EXPECT_EQ(cu.MemHostUnregister(block), CUDA_ERROR_INVALID_VALUE);
    EXPECT_EQ(cu.MemFreeHost(block + 1), CUDA_ERROR_INVALID_VALUE);
    EXPECT_OK(cu.MemFreeHost(block));
    EXPECT_EQ(cu.MemFreeHost(block), CUDA_ERROR_INVALID_VALUE);
}

TEST(a_kernel_writes_pinned_memory)
{
    const struct kernels *kernels = fixture_kernels();
    uint32_t *words = (uint32_t *)allocate(SIZE, CU_MEMHOSTALLOC_DEVICEMAP);
    EXPECT_OK(kernel_launch(kernels->fill_u32, NULL, client_address(words), SIZE / 4, 5, 1));
    EXPECT_OK(cu.CtxSynchronize());
    EXPECT_EQ(words[0], 5);
    EXPECT_EQ(words[SIZE / 4 - 1], SIZE / 4 + 4);
    EXPECT_OK(cu.MemFreeHost(words));
}

TEST(small_allocations_share_a_block)
{
    fixture_context();
    uint8_t *first = allocate(100, 0), *second = allocate(100, 0);
    EXPECT_EQ(second - first, 512);
    EXPECT_EQ(fixture_pointer_attribute(CU_POINTER_ATTRIBUTE_RANGE_SIZE, client_address(second)),
              100);
    EXPECT_OK(cu.MemFreeHost(first));
    memset(second, 1, 100);
    EXPECT_OK(cu.MemFreeHost(second));
}

TEST(tegra_memory_has_a_descriptor_and_dies_with_its_context)
{
    CUcontext context;
    struct rlimit limit;
    require_tegra_memory();
    fixture_context();
    EXPECT_OK(cu.CtxCreate(&context, 0, 0));
    uint8_t *block = allocate(SIZE, 0);
    int descriptor = descriptor_of(block);
    EXPECT_OK(getrlimit(RLIMIT_NOFILE, &limit));
    EXPECT_GE(descriptor, limit.rlim_cur > 2048 ? 1024 : 0);
    uint8_t *second = mmap(NULL, SIZE, PROT_READ, MAP_SHARED, descriptor, 0);
    EXPECT(second != MAP_FAILED);
    pattern_fill(block, SIZE, 1);
    EXPECT_OK(cu.CtxDestroy(context));
    EXPECT(!is_mapped(block));
    EXPECT_EQ(fcntl(descriptor, F_GETFD), -1);
    EXPECT_PATTERN(second, SIZE, 1);
    munmap(second, SIZE);
}

TEST(only_tegra_memory_is_absent_after_fork)
{
    require_real_kernel();
    fixture_context();
    uint8_t *block = allocate(SIZE, 0);
    EXPECT_EQ(is_mapped_in_child(block), !board_refuses_all());
    EXPECT_OK(cu.MemFreeHost(block));
}

static void expect_routes(bool duplicate, bool descriptor)
{
    require_real_kernel();
    fixture_context();
    uint8_t *block = allocate(SIZE, 0);
    uint8_t *second = mremap(block, 0, SIZE, MREMAP_MAYMOVE);
    EXPECT_EQ(second == MAP_FAILED ? errno : 0, duplicate ? 0 : EFAULT);
    EXPECT_EQ(descriptor_of(block) >= 0, descriptor);
    if (second != MAP_FAILED)
        munmap(second, SIZE);
    EXPECT_OK(cu.MemFreeHost(block));
}

TEST(each_board_has_one_route_to_a_second_mapping)
{
    expect_routes(!board_refuses_all(), board_refuses_all());
}

TEST(other_shared_memory_can_be_mapped_twice)
{
    require_real_kernel();
    fixture_context();
    uint8_t *block = allocate(SIZE, 0);
    uint8_t *first = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    uint8_t *second = mremap(first, 0, SIZE, MREMAP_MAYMOVE);
    EXPECT(second != MAP_FAILED);
    pattern_fill(first, SIZE, 1);
    EXPECT_PATTERN(second, SIZE, 1);
    munmap(first, SIZE);
    munmap(second, SIZE);
    EXPECT_OK(cu.MemFreeHost(block));
}

TEST_ALONE(setting_alias_none)
{
    setenv("PINSHIM_BOARD_ALIAS", "none", 1);
    expect_routes(false, false);
}

TEST_ALONE(setting_alias_mremap)
{
    setenv("PINSHIM_BOARD_ALIAS", "mremap", 1);
    expect_routes(true, false);
}
