/* The driver calls that CUDA.jl makes for a registered Julia array. Julia is not involved. */
#include "support/support.h"

#include <stdlib.h>

#define FLAGS CU_MEMHOSTREGISTER_DEVICEMAP
#define WORDS (2 * MIB)
#define BYTES (WORDS * sizeof(uint32_t))

static uint32_t *ramp(size_t words)
{
    uint32_t *array = malloc(words * sizeof *array);
    if (!array)
        abort();
    for (size_t i = 0; i < words; i++)
        array[i] = (uint32_t)i;
    return array;
}

static void expect_ramp(const uint32_t *array, size_t words, uint32_t added)
{
    for (size_t i = 0; i < words; i++)
        if (array[i] != i + added)
            FAIL("word %zu is %u, not %zu", i, array[i], i + added);
}

/* Kept until the case ends. */
static uint32_t *registered_ramp(size_t words)
{
    uint32_t *array = ramp(words);
    test_defer(free, array);
    fixture_context();
    fixture_register(array, words * sizeof *array, FLAGS);
    return array;
}

/* CUDA.jl keeps no device pointer: it asks again at every conversion. */
static void add_on_gpu(uint32_t *array, size_t words, uint32_t value, CUstream stream)
{
    EXPECT_OK(kernel_launch(fixture_kernels()->add_u32, stream, fixture_device_pointer(array),
                            fixture_device_pointer(array), words, value));
}

TEST(device_pointer_and_back)
{
    uint32_t *array = registered_ramp(WORDS);
    EXPECT_EQ(client_attribute(CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED), 1);
    for (size_t i = 0; i < WORDS; i += WORDS / 3) {
        void *host = NULL;
        CUdeviceptr device = fixture_device_pointer(array) + i * sizeof *array;
        EXPECT_OK(cu.PointerGetAttribute(&host, CU_POINTER_ATTRIBUTE_HOST_POINTER, device));
        EXPECT(host == array + i);
    }
    CUstream stream = fixture_stream();
    add_on_gpu(array, WORDS, 5, stream);
    EXPECT_OK(cu.StreamSynchronize(stream));
    expect_ramp(array, WORDS, 5);
}

/* CUDA.jl 3.4 to 3.7.0 mistake the device address for a host address, and convert it again. */
TEST(device_pointer_of_a_device_pointer)
{
    if (setting_is("PINSHIM_BOARD", "orin") || setting_is("PINSHIM_BOARD", "xavier-r32"))
        test_skip("the driver accepts the range, so its own answer stands");
    uint32_t *array = registered_ramp(WORDS);
    CUdeviceptr device = fixture_device_pointer(array);
    EXPECT_EQ(fixture_device_pointer((void *)(uintptr_t)device), device);
}

TEST(tiny_cells_among_live_objects)
{
    enum {
        CELLS = 48,
        MOST_WORDS = 6,
        ROUNDS = 4,
    };
    uint32_t *cells[CELLS], *neighbours[CELLS];
    for (size_t i = 0; i < CELLS; i++) {
        cells[i] = registered_ramp(1 + i % MOST_WORDS);
        neighbours[i] = ramp(1);
        test_defer(free, neighbours[i]);
    }
    CUstream stream = fixture_stream();
    for (uint32_t round = 1; round <= ROUNDS; round++) {
        for (size_t i = 0; i < CELLS; i++) {
            add_on_gpu(cells[i], 1 + i % MOST_WORDS, 7, stream);
            ++*neighbours[i];
        }
        EXPECT_OK(cu.StreamSynchronize(stream));
        for (size_t i = 0; i < CELLS; i++) {
            expect_ramp(cells[i], 1 + i % MOST_WORDS, 7 * round);
            EXPECT_EQ(*neighbours[i], round);
        }
    }
}

/* resize! frees the old storage, which stays registered until the array's finalizer runs. */
TEST(resize_leaves_the_old_range_registered)
{
    uint32_t *counter = registered_ramp(1);
    CUstream stream = fixture_stream();
    uint32_t *old = ramp(WORDS);
    volatile uintptr_t old_address = (uintptr_t)old;
    EXPECT_OK(cu.MemHostRegister(old, BYTES, FLAGS));
    add_on_gpu(old, WORDS, 3, stream);
    EXPECT_OK(cu.StreamSynchronize(stream));
    expect_ramp(old, WORDS, 3);
    free(old);

    uint32_t *successor = ramp(WORDS);
    test_defer(free, successor);
    add_on_gpu(counter, 1, 1, stream);
    EXPECT_OK(cu.StreamSynchronize(stream));
    EXPECT_EQ(*counter, 1);
    EXPECT_OK(cu.MemHostUnregister((void *)old_address));
    expect_ramp(successor, WORDS, 0);
}
