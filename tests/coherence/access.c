/* The host uses a registered range as it would any memory, and gets ordinary memory back. */
#include "process.h"
#include "work.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void check_turns(struct buffer *buffer)
{
    pattern_fill(buffer->host, buffer->size, 1);
    buffer_register(buffer, CU_MEMHOSTREGISTER_DEVICEMAP);
    EXPECT_EQ(buffer->device % 256, (uintptr_t)buffer->host % 256);
    EXPECT_PATTERN(buffer->host, buffer->size, 1);
    buffer_expect_on_gpu(buffer, 1);

    /* The same two patterns each time, so that a stale record of either side shows. */
    for (int turn = 0; turn < 3; turn++) {
        buffer_fill_by_gpu(buffer, 2);
        EXPECT_PATTERN(buffer->host, buffer->size, 2);
        pattern_fill(buffer->host, buffer->size, 3);
        buffer_expect_on_gpu(buffer, 3);
    }
    pattern_fill(buffer->host, buffer->size, 4);
    buffer_unregister(buffer);
    EXPECT_PATTERN(buffer->host, buffer->size, 4);
    buffer_expect_margins(buffer);
}

TEST(host_and_gpu_take_turns)
{
    for_each_shape(SHAPES_ALL, check_turns);
}

static void check_system_calls(struct buffer *buffer)
{
    size_t size = buffer->size;
    uint8_t *plain = pages_map(size);
    int file = memory_file(size);
    for (uint32_t seed = 10; seed < 14; seed += 2) {
        pattern_fill(plain, size, seed);
        EXPECT_EQ(pwrite(file, plain, size, 0), size);
        EXPECT_EQ(pread(file, buffer->host, size, 0), size);
        buffer_get_device(buffer);
        buffer_expect_on_gpu(buffer, seed);

        buffer_fill_by_gpu(buffer, seed + 1);
        EXPECT_EQ(pwrite(file, buffer->host, size, 0), size);
        EXPECT_EQ(pread(file, plain, size, 0), size);
        EXPECT_PATTERN(plain, size, seed + 1);
    }
    close(file);
}

TEST(system_calls_read_and_write_the_range)
{
    for_each_registered(SHAPES_ALL, 0, check_system_calls);
}

static void check_promotion(struct buffer *buffer)
{
    CUstream stream = fixture_stream();
    CUdeviceptr source = fixture_device_memory(buffer->size);
    work_delay(stream);
    EXPECT_OK(kernel_launch(fixture_kernels()->fill_u32, stream, source, buffer->size / 4, 20, 1));
    EXPECT_OK(cu.MemcpyDtoHAsync(buffer->host, source, buffer->size, stream));
    buffer_get_device(buffer);
    EXPECT_OK(kernel_launch(fixture_kernels()->add_u32, stream, buffer->device, buffer->device,
                            buffer->size / 4, 1));
    EXPECT_OK(cu.StreamSynchronize(stream));
    EXPECT_EQ(ramp_errors(buffer->host, buffer->size, 21), 0);
}

TEST(a_first_device_pointer_keeps_a_queued_copy)
{
    for_each_registered(SHAPES_PRIVATE, 0, check_promotion);
}

TEST(ranges_that_share_a_word_are_independent)
{
    const size_t cuts[] = {3, 5, 14, 4001, BUFFER_BODY - 7, BUFFER_BODY - 6};
    const struct kernels *kernels = fixture_kernels();
    uint8_t *bytes = pages_map(BUFFER_BODY), *expected = pages_map(BUFFER_BODY);
    for (size_t i = 0; i + 1 < COUNT_OF(cuts); i++)
        fixture_register(bytes + cuts[i], cuts[i + 1] - cuts[i], CU_MEMHOSTREGISTER_DEVICEMAP);

    for (size_t i = 0; i + 1 < COUNT_OF(cuts); i++) {
        size_t size = cuts[i + 1] - cuts[i];
        CUdeviceptr device = fixture_device_pointer(bytes + cuts[i]);
        memset(bytes + cuts[i], 0x10, size);
        memset(expected + cuts[i], 0x11 + (int)i, size);
        EXPECT_OK(kernel_launch(kernels->add_u8, NULL, device, device, size, 1, 1 + i));
        EXPECT_OK(i % 2 ? cu.MemHostUnregister(bytes + cuts[i]) : cu.CtxSynchronize());
        EXPECT_BYTES(bytes, expected, BUFFER_BODY);
    }
}

static void use_and_unregister(struct buffer *buffer)
{
    buffer_register(buffer, CU_MEMHOSTREGISTER_DEVICEMAP);
    buffer_fill_by_gpu(buffer, 30);
    buffer_unregister(buffer);
    EXPECT_PATTERN(buffer->host, buffer->size, 30);
}

static void check_ordinary(struct buffer *buffer)
{
    use_and_unregister(buffer);

    /* The next registration may get the same pinned block. */
    struct buffer next = buffer_create(SHAPE_RAGGED);
    buffer_register(&next, CU_MEMHOSTREGISTER_DEVICEMAP);
    buffer_fill_by_gpu(&next, 31);
    EXPECT_PATTERN(buffer->host, buffer->size, 30);
    expect_ordinary(buffer->pages, buffer->pages_size, "rw-p");
    EXPECT_PATTERN(next.host, next.size, 31);
    buffer_unregister(&next);
}

TEST(unregistered_memory_is_ordinary)
{
    for_each_shape(SHAPES_PRIVATE, check_ordinary);
}

static void check_executable(struct buffer *buffer)
{
    EXPECT_OK(mprotect(buffer->pages, buffer->pages_size, PROT_READ | PROT_WRITE | PROT_EXEC));
    use_and_unregister(buffer);
    expect_ordinary(buffer->pages, buffer->pages_size, "rwxp");
}

static void check_read_only(struct buffer *buffer)
{
    pattern_fill(buffer->host, buffer->size, 32);
    EXPECT_OK(mprotect(buffer->pages, buffer->pages_size, PROT_READ));
    buffer_register(buffer, CU_MEMHOSTREGISTER_DEVICEMAP | CU_MEMHOSTREGISTER_READ_ONLY);
    EXPECT_TEXT(vma_at(buffer->host + buffer->size / 2).access, "r--");
    buffer_expect_on_gpu(buffer, 32);
    buffer_unregister(buffer);
    EXPECT_PATTERN(buffer->host, buffer->size, 32);
    expect_ordinary(buffer->pages, buffer->pages_size, "r--p");
}

TEST(protection_is_kept)
{
    for_each_shape(SHAPES_PRIVATE, check_executable);
}

TEST(read_only_pages_stay_read_only)
{
    fixture_context();
    if (!setting_is("PINSHIM_BOARD", "nano") && !setting_is("PINSHIM_BOARD", "tx2") &&
        client_attribute(CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED) != 1)
        test_skip("the driver has no read-only registration");
    for_each_shape(SHAPES_PRIVATE, check_read_only);
}

TEST(protection_changed_while_registered_is_kept)
{
    fixture_context();
    struct buffer buffer = buffer_create(SHAPE_ALIGNED);
    const size_t part = 64 * KIB;
    buffer_register(&buffer, CU_MEMHOSTREGISTER_DEVICEMAP);
    buffer_fill_by_gpu(&buffer, 33);
    EXPECT_OK(mprotect(buffer.pages + part, part, PROT_READ));
    EXPECT_OK(mprotect(buffer.pages + 2 * part, part, PROT_NONE));
    buffer_unregister(&buffer);

    EXPECT_TEXT(vma_at(buffer.pages + 2 * part).access, "---p");
    EXPECT_OK(mprotect(buffer.pages + 2 * part, part, PROT_READ | PROT_WRITE));
    EXPECT_PATTERN(buffer.host, buffer.size, 33);
    expect_ordinary(buffer.pages, part, "rw-p");
    expect_ordinary(buffer.pages + part, part, "r--p");
    expect_ordinary(buffer.pages + 2 * part, buffer.pages_size - 2 * part, "rw-p");
}

/* Below and above the size from which malloc maps each allocation by itself. */
TEST(heap_memory_can_be_reallocated_and_freed_afterwards)
{
    fixture_context();
    for (size_t size = 200; size < 2 * MIB; size *= 20) {
        struct buffer buffer = {.host = malloc(size), .size = size};
        test_note("%zu bytes", size);
        use_and_unregister(&buffer);
        uint8_t *grown = realloc(buffer.host, 3 * size);
        if (!grown)
            abort();
        memset(grown + size, 0xff, 2 * size);
        EXPECT_PATTERN(grown, size, 30);
        free(grown);

        uint8_t *zeroed = calloc(1, size);
        test_defer(free, zeroed);
        EXPECT_BYTES(zeroed, pages_map(size), size);
    }
}
