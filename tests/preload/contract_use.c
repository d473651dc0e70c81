/* What a desktop driver answers to queries about, and copies of, registered memory. */
#include "sample.h"

SAMPLE_TEST(device_pointer_covers_the_exact_bytes)
{
    uint8_t *start = sample->start, *end = start + sample->size;
    CUdeviceptr device = 0;
    EXPECT_INVALID(cu.MemHostGetDevicePointer(&device, start, 0));
    fixture_register(start, sample->size, sample->flags);
    EXPECT_INVALID(cu.MemHostGetDevicePointer(&device, start, 1));
    EXPECT_INVALID(cu.MemHostGetDevicePointer(NULL, start, 0));

    CUdeviceptr last = fixture_device_pointer(end - 1);
    EXPECT_EQ(fixture_device_pointer(start), last + 1 - sample->size);
    EXPECT_EQ(fixture_device_pointer(start) % 4096, client_address(start) % 4096);
    EXPECT_INVALID(cu.MemHostGetDevicePointer(&device, end, 0));
    EXPECT_INVALID(cu.MemHostGetDevicePointer(&device, start - 1, 0));
    EXPECT_OK(cu.MemHostUnregister(start));
    EXPECT_INVALID(cu.MemHostGetDevicePointer(&device, start, 0));
}

SAMPLE_TEST(flags_are_those_given_plus_devicemap)
{
    uint8_t *start = sample->start, *end = start + sample->size;
    for (unsigned portable = 0; portable <= CU_MEMHOSTREGISTER_PORTABLE; portable++) {
        unsigned flags = 0, wanted = portable | CU_MEMHOSTREGISTER_DEVICEMAP;
        fixture_register(start, sample->size, sample->flags | portable);
        EXPECT_OK(cu.MemHostGetFlags(&flags, start));
        EXPECT_EQ(flags, wanted);
        EXPECT_OK(cu.MemHostGetFlags(&flags, end - 1));
        EXPECT_EQ(flags, wanted);
        EXPECT_INVALID(cu.MemHostGetFlags(&flags, end));
        EXPECT_INVALID(cu.MemHostGetFlags(&flags, start - 1));
        EXPECT_OK(cu.MemHostUnregister(start));
    }
}

SAMPLE_TEST(pointer_attributes_give_the_exact_bytes)
{
    CUdeviceptr start = client_address(sample->start), last = start + sample->size - 1;
    fixture_register(sample->start, sample->size, sample->flags);
    EXPECT_EQ(fixture_pointer_attribute(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, last),
              CU_MEMORYTYPE_HOST);
    EXPECT_EQ(fixture_pointer_attribute(CU_POINTER_ATTRIBUTE_RANGE_SIZE, last), sample->size);
    EXPECT_EQ(fixture_pointer_attribute(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, last), start);
    int type = 0;
    EXPECT_INVALID(cu.PointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, start - 1));
    EXPECT_INVALID(cu.PointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, last + 1));
}

SAMPLE_TEST(address_range_gives_the_exact_bytes)
{
    CUdeviceptr base = 0;
    size_t size = 0;
    fixture_register(sample->start, sample->size, sample->flags);
    CUdeviceptr device = fixture_device_pointer(sample->start);
    EXPECT_OK(cu.MemGetAddressRange(&base, &size, device + sample->size - 1));
    EXPECT_EQ(base, device);
    EXPECT_EQ(size, sample->size);
    EXPECT_OK(cu.MemGetAddressRange(NULL, NULL, device));
    EXPECT_EQ(cu.MemGetAddressRange(&base, &size, client_address(sample->start) - 1),
              CUDA_ERROR_NOT_FOUND);
    EXPECT_EQ(cu.MemGetAddressRange(&base, &size, device + sample->size), CUDA_ERROR_NOT_FOUND);
}

SAMPLE_TEST(a_copy_may_not_run_out_of_a_range)
{
    size_t size = sample->size;
    CUdeviceptr device = fixture_device_memory(size + 1);
    CUstream stream = fixture_stream();
    pattern_fill(sample->start, size + 1, 1);
    fixture_register(sample->start, size, sample->flags);
    EXPECT_INVALID(cu.MemcpyHtoD(device, sample->start, size + 1));
    EXPECT_INVALID(cu.MemcpyDtoH(sample->start + size - 1, device, 2));
    EXPECT_INVALID(cu.MemcpyDtoHAsync(sample->start, device, size + 1, stream));
    EXPECT_INVALID(cu.Memcpy(client_address(sample->start), device, size + 1));
    EXPECT_INVALID(cu.MemsetD8(fixture_device_pointer(sample->start), 0, size + 1));
    EXPECT_OK(cu.CtxSynchronize());
    EXPECT_PATTERN(sample->start, size + 1, 1);
}

SAMPLE_TEST(a_copy_may_run_into_or_over_a_range)
{
    fixture_register(sample->start, sample->size, sample->flags);
    expect_round_trip(sample->start - 8, sample->size / 2);
    expect_round_trip(sample->start - 8, sample->size + 16);
    expect_round_trip(sample->start, sample->size);
}

SAMPLE_TEST(a_copy_may_not_cross_two_registrations)
{
    size_t size = sample->size + 8;
    CUdeviceptr device = fixture_device_memory(size);
    fixture_register(sample->start, sample->size, sample->flags);
    fixture_register(sample->start + sample->size, 8, sample->flags);
    CUDA_MEMCPY2D rows = {
        .srcMemoryType = CU_MEMORYTYPE_HOST,
        .srcHost = sample->start + sample->size - 8,
        .srcPitch = 8,
        .dstMemoryType = CU_MEMORYTYPE_DEVICE,
        .dstDevice = device,
        .dstPitch = 8,
        .WidthInBytes = 8,
        .Height = 2,
    };
    EXPECT_INVALID(cu.MemcpyHtoD(device, sample->start, size));
    EXPECT_INVALID(cu.Memcpy2D(&rows));
    EXPECT_INVALID(cu.MemsetD8(fixture_device_pointer(sample->start), 0, size));
}

/* A pageable copy would read the source as soon as it is queued. */
SAMPLE_TEST(an_asynchronous_copy_reads_its_source_in_stream_order)
{
    size_t sizes[] = {sample->size < 4 * KIB ? 4 : 4 * KIB, sample->size};
    CUdeviceptr device = fixture_device_memory(sample->size);
    uint8_t *back = pages_map(sample->size);
    CUstream stream = fixture_stream();
    fixture_register(sample->start, sample->size, sample->flags);
    for (uint32_t i = 0; i < COUNT_OF(sizes); i++) {
        struct gate *gate = gate_close(stream);
        fixture_fill_in_stream(stream, sample->start, sizes[i], i);
        EXPECT_OK(cu.MemcpyHtoDAsync(device, sample->start, sizes[i], stream));
        gate_open(gate);
        EXPECT_OK(cu.StreamSynchronize(stream));
        EXPECT_OK(cu.MemcpyDtoH(back, device, sizes[i]));
        EXPECT_PATTERN(back, sizes[i], i);
    }
}

static void stream_release(void *stream)
{
    cu.StreamDestroy(stream);
}

/* The copy's own stream is empty, but it must still wait for the other one. */
static void expect_upload_waits(const struct sample *sample, CUstream busy, CUstream empty,
                                CUevent event, uint32_t seed)
{
    CUdeviceptr device = fixture_device_memory(sample->size);
    uint8_t *back = pages_map(sample->size);
    struct gate *gate = gate_close(busy);
    fixture_fill_in_stream(busy, sample->start, sample->size, seed);
    if (event) {
        EXPECT_OK(cu.EventRecord(event, busy));
        EXPECT_OK(cu.StreamWaitEvent(empty, event, 0));
    }
    EXPECT_OK(cu.MemcpyHtoDAsync(device, sample->start, sample->size, empty));
    gate_open(gate);
    EXPECT_OK(cu.StreamSynchronize(empty));
    EXPECT_OK(cu.MemcpyDtoH(back, device, sample->size));
    EXPECT_PATTERN(back, sample->size, seed);
}

SAMPLE_TEST(an_asynchronous_copy_waits_for_other_streams)
{
    CUstream blocking;
    CUevent event;
    EXPECT_OK(cu.StreamCreate(&blocking, 0));
    test_defer(stream_release, blocking);
    EXPECT_OK(cu.EventCreate(&event, CU_EVENT_DISABLE_TIMING));
    fixture_register(sample->start, sample->size, sample->flags);
    expect_upload_waits(sample, fixture_stream(), fixture_stream(), event, 1);
    EXPECT_OK(cu.EventDestroy(event));
    /* The driver reads a small source at once if only the legacy stream's rule holds it back. */
    if (sample->size < MIB)
        return;
    expect_upload_waits(sample, blocking, NULL, NULL, 2);
    expect_upload_waits(sample, NULL, blocking, NULL, 3);
    expect_upload_waits(sample, NULL, CU_STREAM_PER_THREAD, NULL, 4);
}

/* A pageable download would wait for the stream, and so for the gate. */
SAMPLE_TEST(an_asynchronous_download_does_not_wait_for_its_stream)
{
    CUdeviceptr device = fixture_device_memory(sample->size);
    CUstream stream = fixture_stream();
    pattern_fill(sample->start, sample->size, 1);
    EXPECT_OK(cu.MemcpyHtoD(device, sample->start, sample->size));
    EXPECT_OK(cu.CtxSynchronize());
    pattern_fill(sample->start, sample->size, 2);
    fixture_register(sample->start, sample->size, sample->flags);

    struct gate *gate = gate_close(stream);
    EXPECT_OK(cu.MemcpyDtoHAsync(sample->start, device, sample->size, stream));
    EXPECT_PATTERN(sample->start, sample->size, 2);
    gate_open(gate);
    EXPECT_OK(cu.StreamSynchronize(stream));
    EXPECT_PATTERN(sample->start, sample->size, 1);
}

SAMPLE_TEST(a_kernel_reaches_the_whole_range)
{
    fixture_register(sample->start, sample->size, sample->flags);
    expect_kernel_reaches(sample->start, sample->size);
}

TEST(only_the_registration_attribute_is_claimed)
{
    fixture_context();
    EXPECT_EQ(client_attribute(CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED), 1);
    int value = 0;
    EXPECT_NE(cu.DeviceGetAttribute(&value, CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED, 99), 0);
    if (sim_is_present() && !setting_is("PINSHIM_BOARD", "desktop")) {
        EXPECT_EQ(client_attribute(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS), 0);
        EXPECT_EQ(client_attribute(CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM), 0);
    }
}
