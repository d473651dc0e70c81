/* PINSHIM_BOARD_TWO_ADDRESSES, which the model adds to a driver that has one address a range. */
#include <sys/mman.h>

#include "boards.h"

static const size_t SIZE = 256 * KIB;

static uint32_t *register_words(void *pages)
{
    uint32_t *words = (uint32_t *)pages + 4;

    fixture_context();
    words[-1] = words[1] = 7;
    EXPECT_OK(cu.MemHostRegister(words, SIZE / 2, CU_MEMHOSTREGISTER_DEVICEMAP));
    return words;
}

static CUresult add_one(CUdeviceptr word)
{
    EXPECT_OK(kernel_launch(fixture_kernels()->add_u32, NULL, word, word, 1, 1));
    return cu.CtxSynchronize();
}

static void expect_kernels_share(void *pages)
{
    uint32_t *words = register_words(pages);
    CUdeviceptr device = fixture_device_pointer(words + 1);

    EXPECT_NE(device, client_address(words + 1));
    words[1] += 10;
    EXPECT_OK(add_one(device));
    EXPECT_EQ(words[1], 18);
    EXPECT_OK(cu.MemHostUnregister(words));
    EXPECT_EQ(words[1], 18);
    EXPECT_EQ(words[-1], 7);
}

TEST(kernels_reach_private_pages_at_the_second_address)
{
    require_real_kernel();
    expect_kernels_share(pages_map_like_numpy(SIZE));
}

TEST(kernels_reach_shared_pages_at_the_second_address)
{
    void *pages = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require_real_kernel();
    expect_kernels_share(pages);
    munmap(pages, SIZE);
}

TEST_ALONE(kernels_fault_on_the_host_address)
{
    require_real_kernel();
    uint32_t *words = register_words(pages_map(SIZE));
    EXPECT_EQ(client_attribute(CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM), 0);
    EXPECT_EQ(add_one(client_address(words)), CUDA_ERROR_ILLEGAL_ADDRESS);
}

TEST(queries_lead_from_either_address_to_the_other)
{
    unsigned flags;
    require_real_kernel();
    uint32_t *words = register_words(pages_map(SIZE));
    CUdeviceptr host = client_address(words);
    CUdeviceptr device = fixture_device_pointer(words);

    EXPECT_EQ(fixture_pointer_attribute(CU_POINTER_ATTRIBUTE_DEVICE_POINTER, host + 8), device + 8);
    EXPECT_EQ(fixture_pointer_attribute(CU_POINTER_ATTRIBUTE_HOST_POINTER, host + 8), host + 8);
    EXPECT_EQ(fixture_pointer_attribute(CU_POINTER_ATTRIBUTE_HOST_POINTER, device + 8), host + 8);
    EXPECT_EQ(fixture_pointer_attribute(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, host + 8), host);
    EXPECT_OK(cu.MemHostGetFlags(&flags, words));
    EXPECT_EQ(cu.MemHostUnregister(words + 1), CUDA_ERROR_INVALID_VALUE);
    EXPECT_OK(cu.MemHostUnregister(words));
}

static int overwrite(void *word)
{
    *(uint32_t *)word = 0;
    return 0;
}

TEST(pages_are_private_again_afterwards)
{
    require_real_kernel();
    uint32_t *words = register_words(pages_map(SIZE));
    EXPECT_OK(cu.MemHostUnregister(words));
    EXPECT_EQ(status_in_child(overwrite, words + 1), 0);
    EXPECT_EQ(words[1], 7);
}

TEST(memory_that_took_the_place_of_the_range_is_left_alone)
{
    require_real_kernel();
    uint8_t *pages = pages_map(SIZE);
    uint32_t *words = register_words(pages);
    EXPECT(mmap(pages, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
                0) == pages);
    EXPECT_OK(cu.MemHostUnregister(words));
    EXPECT_EQ(words[1], 0);
}
