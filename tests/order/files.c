/* Large shared mappings and read-only files. A real driver can hang on the latter. */
#include "scene.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define READ_ONLY (CU_MEMHOSTREGISTER_DEVICEMAP | CU_MEMHOSTREGISTER_READ_ONLY)
#define SIZE (3 * MIB + 40)

static uint8_t *map_file(int file, size_t size, int protection, int sharing)
{
    uint8_t *pages = pages_map(size + page_size() - size % page_size());

    EXPECT(mmap(pages, size, protection, sharing | MAP_FIXED, file, 0) == pages);
    return pages;
}

static void expect_kernel_reads(CUdeviceptr device, uint32_t seed)
{
    CUdeviceptr copy = fixture_device_memory(SIZE);
    uint8_t *seen = pages_map(4 * MIB);

    EXPECT_OK(kernel_launch(fixture_kernels()->add_u32, NULL, copy, device, SIZE / 4, 0));
    EXPECT_OK(cu.MemcpyDtoH(seen, copy, SIZE));
    EXPECT_PATTERN(seen, SIZE, seed);
}

static void expect_one_copy(int sharing, unsigned flags)
{
    int file = disk_file(SIZE);
    uint8_t *writable = map_file(file, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED);
    uint8_t *model = map_file(file, SIZE, PROT_READ, sharing);

    close(file);
    pattern_fill(writable, SIZE, 1);
    EXPECT_OK(mprotect(writable, SIZE, PROT_READ));
    fixture_context();

    long long before = counter("mirrored_bytes") + counter("pushes") + counter("pinned_bytes_read");
    fixture_register(model, SIZE, flags);
    CUdeviceptr device = fixture_device_pointer(model);
    expect_kernel_reads(device, 1);
    EXPECT_EQ(cu.MemsetD8(device, 0, 16), CUDA_ERROR_INVALID_VALUE);

    /* Not even a kernel that breaks the rule reaches the file. */
    EXPECT_OK(kernel_launch(fixture_kernels()->fill_u32, NULL, device, 4, 0, 0));
    EXPECT_OK(cu.MemHostUnregister(model));
    EXPECT_PATTERN(writable, SIZE, 1);
    EXPECT_EQ(counter("mirrored_bytes") + counter("pushes") + counter("pinned_bytes_read"), before);
}

TEST(a_read_only_file_is_copied_once)
{
    expect_one_copy(MAP_PRIVATE, READ_ONLY);
    expect_one_copy(MAP_SHARED, READ_ONLY);
    expect_one_copy(MAP_SHARED, CU_MEMHOSTREGISTER_READ_ONLY);
}

static void expect_current(uint8_t *writable, uint8_t *registered)
{
    fixture_context();
    fixture_register(registered, SIZE, READ_ONLY);
    for (uint32_t seed = 1; seed < 4; seed++) {
        pattern_fill(writable, SIZE, seed);
        expect_kernel_reads(fixture_device_pointer(registered), seed);
    }
}

TEST(read_only_shared_memory_stays_current)
{
    int file = memory_file(SIZE);

    expect_current(map_file(file, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED),
                   map_file(file, SIZE, PROT_READ, MAP_SHARED));
    close(file);
}

TEST(so_does_a_private_view_of_it)
{
    int file = memory_file(SIZE);
    uint8_t *bytes = pages_map(4 * MIB);
    uint8_t *view = map_file(file, SIZE, PROT_READ, MAP_PRIVATE);

    fixture_context();
    fixture_register(view, SIZE, READ_ONLY);
    pattern_fill(bytes, SIZE, 4);
    EXPECT_EQ(pwrite(file, bytes, SIZE, 0), SIZE);
    close(file);
    expect_kernel_reads(fixture_device_pointer(view), 4);
}

TEST(so_does_a_file_that_the_process_has_mapped_for_writing)
{
    int file = disk_file(SIZE);

    expect_current(map_file(file, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED),
                   map_file(file, SIZE, PROT_READ, MAP_SHARED));
    close(file);
}

TEST(so_does_a_file_that_is_writable_in_part)
{
    int file = disk_file(SIZE);
    uint8_t *pages = map_file(file, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED);
    uint8_t *partly = map_file(file, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED);

    close(file);
    EXPECT_OK(mprotect(partly, MIB, PROT_READ));
    expect_current(pages, partly);
}

TEST(read_only_is_announced)
{
    int value = 0;

    fixture_context();
    EXPECT_OK(
        cu.DeviceGetAttribute(&value, CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED, 0));
    EXPECT_EQ(value, 1);
}

TEST(a_shared_tensor_of_80_mib_is_mapped_by_default)
{
    struct frame frame = frame_register(80 * MIB, CU_MEMHOSTREGISTER_DEVICEMAP);
    CUdeviceptr last = frame.device + 80 * MIB - 4;

    frame.words[20 * MIB - 1] = 1;
    EXPECT_OK(kernel_launch(fixture_kernels()->add_u32, NULL, last, last, 1, 1));
    EXPECT_OK(cu.CtxSynchronize());
    EXPECT_EQ(frame.words[20 * MIB - 1], 2);
}

TEST_ALONE(a_file_over_the_limit_is_refused_by_the_options_name)
{
    int file = disk_file(SIZE);
    uint8_t *model = map_file(file, SIZE, PROT_READ, MAP_PRIVATE);

    close(file);
    setenv("PINSHIM_MIRROR_LIMIT", "1M", 1);
    fixture_context();
    log_capture_begin();
    EXPECT_NE(cu.MemHostRegister(model, SIZE, READ_ONLY), CUDA_SUCCESS);
    EXPECT_TEXT(log_capture_end(), "--mirror-limit");
}
