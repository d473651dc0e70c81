/* Which values are taken for a range's host address, and which reach the kernel as they are. */
#include "words.h"

#define LOW_ADDRESS ((void *)0x30000000)

/* Both judge by the value alone, as at a kernel's first launch. */
static void expect_unchanged(uint64_t word)
{
    look_up_fill_again();
    EXPECT_EQ(low_half_received(word), (uint32_t)word);
}

static void expect_translated(uint32_t *words, size_t offset)
{
    look_up_fill_again();
    uint32_t received = low_half_received(client_address(words) + offset);

    EXPECT_EQ(received, (uint32_t)(fixture_device_pointer(words) + offset));
}

TEST(value_is_translated_from_the_first_byte_to_just_past_the_last)
{
    uint32_t *words = words_registered(0);
    size_t size = WORDS * sizeof *words;

    expect_translated(words, 0);
    expect_translated(words, size);
    expect_translated(words, size - 1);
    expect_unchanged(client_address(words) - 1);
    expect_unchanged(client_address(words) + size + 1);
    EXPECT_OK(cu.MemHostUnregister(words));
    expect_unchanged(client_address(words));
}

TEST(value_between_two_ranges_is_the_start_of_the_second)
{
    uint32_t *first = (void *)pages_map_like_numpy(2 * WORDS * sizeof *first);

    words_register(first, WORDS, 0);
    expect_translated(words_register(first + WORDS, WORDS, 0), 0);
}

static void free_pinned(void *pinned)
{
    cu.MemFreeHost(pinned);
}

/* mmap puts each mapping just below the last, so this is no rare accident. */
TEST(nano_leaves_an_end_that_is_the_start_of_pinned_memory)
{
    uint32_t *words = NULL;
    char *pinned = NULL;

    fixture_kernels();
    sim_require();
    for (int attempt = 0; attempt < 20 && !words; attempt++) {
        EXPECT_OK(cu.MemHostAlloc((void **)&pinned, 16 * MIB, CU_MEMHOSTALLOC_DEVICEMAP));
        test_defer(free_pinned, pinned);
        words = words_at(pinned - WORDS * sizeof *words);
    }
    if (!words)
        test_skip("no memory can be mapped just below a pinned block");
    words_register(words, WORDS, CU_MEMHOSTREGISTER_DEVICEMAP);
    expect_unchanged(client_address(pinned));
}

/* Python is no PIE on JetPack 4, and so has its heap among the sizes of its arrays. */
TEST_ALONE(nano_leaves_a_count_that_looks_like_a_low_address)
{
    uint32_t *words = words_at(LOW_ADDRESS);

    if (!words)
        test_skip("the low addresses are in use");
    words_register(words, WORDS, 0);
    log_capture_begin();
    expect_unchanged(client_address(words) + MIB);
    EXPECT_TEXT(log_capture_end(), "--host-pointers always");
    expect_translated(words, 0);
    expect_translated(words, WORDS * sizeof *words);
}

TEST(always_translates_inside_a_low_range)
{
    uint32_t *words = words_at(LOW_ADDRESS);

    if (!words)
        test_skip("the low addresses are in use");
    expect_translated(words_register(words, WORDS, 0), MIB);
}

TEST(nano_promotes_only_the_range_that_a_kernel_is_given)
{
    uint32_t *words = words_registered(0);

    expect_translated(words_registered(0), 0);
    EXPECT(is_copy_only(words));
    low_half_received(client_address(words));
    EXPECT(!is_copy_only(words));
}

TEST(value_that_a_query_gives_for_a_device_pointer_works_everywhere)
{
    uint32_t *words = words_registered(0), read[2] = {0};
    CUdeviceptr device = device_pointer_among_attributes(words);
    CUdeviceptr other = fixture_device_memory(sizeof read);

    EXPECT_NE(device, 0);
    EXPECT_OK(cu.MemcpyDtoD(other, device + 8, sizeof read));
    EXPECT_OK(cu.MemcpyDtoD(device, other, sizeof read));
    EXPECT_OK(cu.MemcpyDtoH(read, device, sizeof read));
    EXPECT_BYTES(read, ((uint32_t[]){2, 3}), sizeof read);
    EXPECT_OK(cu.MemcpyHtoD(device + 8, read, sizeof read[0]));
    EXPECT_OK(kernel_launch(fixture_kernels()->add_u32, NULL, device, other, 1, 40));
    EXPECT_OK(cu.CtxSynchronize());
    EXPECT_BYTES(words, ((uint32_t[]){42, 3, 2, 3}), 4 * sizeof *words);

    words = words_registered(0);
    EXPECT_OK(cu.MemsetD32(device_pointer_among_attributes(words) + 4, 9, 1));
    EXPECT_OK(cu.CtxSynchronize());
    EXPECT_BYTES(words, ((uint32_t[]){0, 9, 2}), 3 * sizeof *words);
}

TEST(never_gives_a_query_the_real_device_pointer)
{
    uint32_t *words = words_registered(0);
    CUdeviceptr device = device_pointer_among_attributes(words);

    EXPECT_EQ(device, fixture_device_pointer(words));
}

TEST_ALONE(nano_launches_even_if_the_range_cannot_be_promoted)
{
    uint32_t *words = words_registered(0);

    sim_fail("cuMemHostAlloc", 1, 0);
    log_capture_begin();
    expect_unchanged(client_address(words));
    EXPECT_TEXT(log_capture_end(), "has no device pointer");
}

/* Under `never`, and under `auto` for an accepted range whose device pointer was asked for. */
TEST_ALONE(untranslated_range_costs_a_launch_no_call)
{
    uint32_t *words = words_registered(CU_MEMHOSTREGISTER_DEVICEMAP);

    EXPECT_NE(fixture_device_pointer(words), client_address(words));
    expect_unchanged(client_address(words));
    EXPECT_EQ(client_attribute(CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM), 0);
    if (sim_is_present())
        EXPECT_EQ(sim_count("cuFuncGetAttribute"), 0);
}
