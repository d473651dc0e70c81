/* Which values are taken for a range's host address, and which reach the kernel as they are. */
#include "words.h"

#include <sys/mman.h>

#define LOW_ADDRESS ((void *)0x30000000)

static void expect_unchanged(uint64_t word)
{
    EXPECT_EQ(low_half_received(word), (uint32_t)word);
}

static void expect_translated(uint32_t *words, size_t offset)
{
    uint32_t received = low_half_received(client_address(words) + offset);

    EXPECT_EQ(received, (uint32_t)(fixture_device_pointer(words) + offset));
}

TEST(value_is_translated_from_the_first_byte_to_just_past_the_last)
{
    uint32_t *words = words_registered(0);
    size_t size = WORDS * sizeof *words;

    expect_translated(words, size);
    expect_translated(words, 0);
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

static void unmap_words(void *words)
{
    munmap(words, WORDS * sizeof(uint32_t));
}

static uint32_t *words_at(void *place)
{
    void *words = mmap(place, WORDS * sizeof(uint32_t), PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    EXPECT(words != MAP_FAILED);
    test_defer(unmap_words, words);
    return words == place ? words : NULL;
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
TEST(nano_leaves_a_count_that_looks_like_a_low_address)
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
    CUdeviceptr device = 0;
    int attribute = CU_POINTER_ATTRIBUTE_DEVICE_POINTER;
    void *answer = &device;

    low_half_received(client_address(words_registered(0)));
    EXPECT_OK(cu.PointerGetAttributes(1, &attribute, &answer, client_address(words)));
    EXPECT_EQ(device, 0);
    low_half_received(client_address(words));
    EXPECT_OK(cu.PointerGetAttributes(1, &attribute, &answer, client_address(words)));
    EXPECT_NE(device, 0);
}

TEST_ALONE(nano_launches_even_if_the_range_cannot_be_promoted)
{
    uint32_t *words = words_registered(0);

    sim_fail("cuMemHostAlloc", 1, 0);
    log_capture_begin();
    expect_unchanged(client_address(words));
    EXPECT_TEXT(log_capture_end(), "has no device pointer");
}

/* Under `never`, and under `auto` for a range that the driver accepted. */
TEST(untranslated_range_costs_a_launch_no_call)
{
    uint32_t *words = words_registered(CU_MEMHOSTREGISTER_DEVICEMAP);

    EXPECT_NE(fixture_device_pointer(words), client_address(words));
    expect_unchanged(client_address(words));
    EXPECT_EQ(client_attribute(CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM), 0);
    if (sim_is_present())
        EXPECT_EQ(sim_count("cuFuncGetAttribute"), 0);
}
