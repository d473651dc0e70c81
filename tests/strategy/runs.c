/* Kernels index across ranges that were registered side by side. */
#include "../order/scene.h"

enum {
    SLICES = 4,
    FAULT = 700
};

/* Within a page, across a few, aliased in a slab, and with blocks of their own. */
static const size_t sizes[] = {40, 12000, 64 * KIB, 700 * KIB + 4, 2 * MIB, 3 * MIB + 100};

static uint8_t *table_of(size_t slice)
{
    uint8_t *table = pages_map(SLICES * slice + 2 * page_size()) + (slice % 4096 ? 24 : 0);

    test_note("slices of %zu bytes", slice);
    for (uint32_t i = 0; i < SLICES * slice / 4; i++)
        ((uint32_t *)table)[i] = i;
    return table;
}

static void expect_add_reaches(uint8_t *table, CUdeviceptr address, size_t size)
{
    uint32_t first = *(uint32_t *)table;

    EXPECT_OK(kernel_launch(fixture_kernels()->add_u32, NULL, address, address, size / 4, 7));
    EXPECT_OK(cu.CtxSynchronize());
    EXPECT_EQ(ramp_errors(table, size, first + 7), 0);
}

static void unregister_slices(uint8_t *table, size_t slice)
{
    for (size_t i = 0; i < SLICES; i++)
        EXPECT_OK(cu.MemHostUnregister(table + i * slice));
}

/* Bit i of `mapped` gives slice i DEVICEMAP. */
static void cross(const size_t order[SLICES], unsigned mapped, bool by_host)
{
    fixture_context();
    for (size_t s = 0; s < COUNT_OF(sizes); s++) {
        size_t slice = sizes[s];
        uint8_t *table = table_of(slice);

        for (size_t i = 0; i < SLICES; i++)
            fixture_register(table + order[i] * slice, slice, mapped >> order[i] & 1 ? MAPPED : 0);
        expect_add_reaches(table, by_host ? client_address(table) : fixture_device_pointer(table),
                           SLICES * slice);
        unregister_slices(table, slice);
        EXPECT_EQ(ramp_errors(table, SLICES * slice, 7), 0);
    }
}

TEST(from_the_first_device_pointer)
{
    cross((size_t[]){0, 1, 2, 3}, 0xf, false);
}

TEST(from_the_host_address_in_any_order)
{
    cross((size_t[]){3, 0, 2, 1}, 0xf, true);
}

TEST(without_devicemap)
{
    cross((size_t[]){3, 2, 1, 0}, 0, false);
    cross((size_t[]){1, 3, 0, 2}, 0x5, true);
}

TEST(backwards_from_an_attribute_of_the_last)
{
    uint8_t *table = table_of(2 * MIB);
    int attribute = CU_POINTER_ATTRIBUTE_DEVICE_POINTER;
    CUdeviceptr last = 0;

    fixture_context();
    for (size_t i = 0; i < SLICES; i++)
        fixture_register(table + i * 2 * MIB, 2 * MIB, MAPPED);
    EXPECT_OK(
        cu.PointerGetAttributes(1, &attribute, (void *[]){&last}, client_address(table + 6 * MIB)));
    expect_add_reaches(table, last - 6 * MIB, 8 * MIB);
}

TEST(a_span_may_end_at_a_seam)
{
    uint8_t *table = table_of(MIB);

    fixture_context();
    fixture_register(table, MIB, MAPPED);
    fixture_register(table + MIB, MIB, MAPPED);
    EXPECT_OK(kernel_add_span(fixture_kernels(), NULL, client_address(table),
                              client_address(table + MIB), 7));
    EXPECT_OK(cu.CtxSynchronize());
    EXPECT_EQ(ramp_errors(table, MIB, 7), 0);
    EXPECT_EQ(ramp_errors(table + MIB, MIB, MIB / 4), 0);
}

static uint8_t *two_slices(void)
{
    uint8_t *table = table_of(2 * MIB);

    fixture_context();
    fixture_register(table, 2 * MIB, MAPPED);
    fixture_register(table + 2 * MIB, 2 * MIB, MAPPED);
    return table;
}

TEST(a_queued_download_arrives_before_its_slice_moves)
{
    uint8_t *table = two_slices();
    CUdeviceptr source = fixture_device_memory(4 * MIB);
    CUstream stream = fixture_stream();

    EXPECT_OK(kernel_launch(fixture_kernels()->count_u32, stream, source, 1, 2, 10 * MILLISECOND));
    EXPECT_OK(kernel_launch(fixture_kernels()->fill_u32, stream, source, MIB, 5, 1));
    EXPECT_OK(cu.MemcpyDtoHAsync(table, source, 2 * MIB, stream));
    EXPECT_OK(cu.MemcpyDtoHAsync(table + 2 * MIB, source + 2 * MIB, 2 * MIB, stream));
    fixture_device_pointer(table);
    EXPECT_OK(cu.StreamSynchronize(stream));
    EXPECT_EQ(ramp_errors(table, 4 * MIB, 5), 0);
}

TEST(a_copy_that_waits_for_the_caller_does_not_hang_it)
{
    uint8_t *table = two_slices();
    CUdeviceptr source = fixture_device_memory(2 * MIB);
    CUstream stream = fixture_stream();
    uint32_t *hold = stream_hold(stream);
    EXPECT_OK(kernel_launch(fixture_kernels()->fill_u32, stream, source, MIB / 2, 5, 1));
    EXPECT_OK(cu.MemcpyDtoHAsync(table + 2 * MIB, source, 2 * MIB, stream));
    CUdeviceptr first = fixture_device_pointer(table);
    word_store(hold, 1);
    EXPECT_OK(cu.StreamSynchronize(stream));
    EXPECT_EQ(ramp_errors(table + 2 * MIB, 2 * MIB, 5), 0);
    expect_add_reaches(table, first, 2 * MIB);
}

/* A Xavier registers these in chunks, and a Nano stages their copies. */
TEST_ALONE(nor_does_one_of_a_neighbour_without_devicemap)
{
    uint8_t *table = table_of(6 * MIB);

    /* A real driver loads no module while a stream is held. */
    fixture_kernels();
    fixture_register(table, 6 * MIB, 0);
    fixture_register(table + 6 * MIB, 6 * MIB, 0);
    CUdeviceptr source = fixture_device_memory(MIB);
    CUstream stream = fixture_stream();
    uint32_t *hold = stream_hold(stream);
    EXPECT_OK(kernel_launch(fixture_kernels()->fill_u32, stream, source, MIB / 4, 5, 1));
    EXPECT_OK(cu.MemcpyDtoHAsync(table + 6 * MIB, source, MIB, stream));
    fixture_device_pointer(table);
    word_store(hold, 1);
    EXPECT_OK(cu.StreamSynchronize(stream));
    EXPECT_EQ(ramp_errors(table + 6 * MIB, MIB, 5), 0);
}

static void *ask_for_pointer(void *slice)
{
    fixture_context();
    fixture_device_pointer(slice);
    return NULL;
}

TEST(threads_may_ask_for_their_slices_at_once)
{
    for (unsigned round = 0; round < 4; round++) {
        uint8_t *table = table_of(MIB + 8);
        pthread_t threads[SLICES];

        fixture_context();
        for (size_t i = 0; i < SLICES; i++)
            fixture_register(table + i * (MIB + 8), MIB + 8, round % 2 ? MAPPED : 0);
        for (size_t i = 0; i < SLICES; i++)
            threads[i] = thread_start(ask_for_pointer, table + i * (MIB + 8));
        for (size_t i = 0; i < SLICES; i++)
            pthread_join(threads[i], NULL);
        expect_add_reaches(table, fixture_device_pointer(table), SLICES * (MIB + 8));
    }
}

TEST_ALONE(without_memory_for_a_run_each_slice_still_works)
{
    uint8_t *table = two_slices();

    if (!shim_is_loaded())
        test_skip("a desktop driver allocates nothing");
    sim_fail("cuMemHostAlloc", 1, CUDA_ERROR_OUT_OF_MEMORY);
    for (size_t at = 0; at < 4 * MIB; at += 2 * MIB)
        expect_add_reaches(table + at, fixture_device_pointer(table + at), 2 * MIB);
}

TEST(a_slice_that_is_registered_again_takes_its_old_place)
{
    uint8_t *table = table_of(2 * MIB + 8);

    fixture_context();
    for (size_t i = 0; i < SLICES; i++)
        fixture_register(table + i * (2 * MIB + 8), 2 * MIB + 8, MAPPED);
    CUdeviceptr device = fixture_device_pointer(table);
    for (unsigned flags = 0; flags <= MAPPED; flags += MAPPED) {
        EXPECT_OK(cu.MemHostUnregister(table + 2 * MIB + 8));
        EXPECT_OK(cu.MemHostRegister(table + 2 * MIB + 8, 2 * MIB + 8, flags));
        expect_add_reaches(table, device, SLICES * (2 * MIB + 8));
    }
}

/* The first slice's address is out before the others come, and so is an unrelated buffer's. */
static CUresult cross_into_late_slices(size_t slice, unsigned flags)
{
    uint8_t *table = table_of(slice);
    uint8_t *other = pages_map(slice);

    fixture_context();
    fixture_register(table, slice, MAPPED);
    CUdeviceptr device = fixture_device_pointer(table);
    pattern_fill(other, slice, 3);
    fixture_register(other, slice, MAPPED);
    fixture_device_pointer(other);
    for (size_t i = 1; i < SLICES; i++)
        fixture_register(table + i * slice, slice, flags);

    EXPECT_OK(kernel_launch(fixture_kernels()->add_u32, NULL, device, device, slice, 7));
    CUresult result = cu.CtxSynchronize();
    EXPECT_PATTERN(other, slice, 3);
    if (!result)
        EXPECT_EQ(ramp_errors(table, SLICES * slice, 7), 0);
    return result;
}

TEST_ALONE(small_slices_may_come_late)
{
    EXPECT_OK(cross_into_late_slices(12000, MAPPED));
}

TEST_ALONE(also_without_devicemap)
{
    EXPECT_OK(cross_into_late_slices(64 * KIB, 0));
}

TEST(so_may_a_header_before_a_large_range)
{
    uint8_t *table = table_of(MIB);
    size_t header = page_size() - 8;

    fixture_context();
    fixture_register(table + page_size(), 3 * MIB, MAPPED);
    CUdeviceptr device = fixture_device_pointer(table + page_size());
    fixture_register(table + 8, header, 0);
    expect_add_reaches(table + 8, device - header, header + 3 * MIB);
}

TEST_ALONE(large_ones_that_come_late_give_a_fault)
{
    fixture_driver();
    sim_require();
    if (!shim_is_loaded())
        test_skip("a desktop driver has no such limit");
    EXPECT_EQ(cross_into_late_slices(2 * MIB, MAPPED), FAULT);
}
