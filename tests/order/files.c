/* Large shared mappings and read-only files. A real driver can hang on the latter. */
#include "scene.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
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

static void remove_file(void *path)
{
    unlink(path);
    free(path);
}

static void write_file(const char *path, uint32_t seed)
{
    uint8_t *bytes = pages_map(4 * MIB);
    int file = open(path, O_WRONLY);

    pattern_fill(bytes, SIZE, seed);
    EXPECT_EQ(pwrite(file, bytes, SIZE, 0), SIZE);
    close(file);
}

/* A file with a name, that nobody has open, where disk_file() finds a disk. */
static uint8_t *map_named_file(int sharing, const char **name)
{
    char link[64], *path = calloc(1, 4096);
    int file = disk_file(0);

    if (!path)
        abort();
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    EXPECT_GE(readlink(link, path, 4095), 1);
    close(file);
    *strrchr(path, ' ') = '\0';
    test_defer(remove_file, path);
    EXPECT_OK(close(open(path, O_WRONLY | O_CREAT, 0600)));
    write_file(path, 1);
    /* Until then a write could leave its time as it is. */
    sleep_ns(30 * MILLISECOND);

    file = open(path, O_RDONLY);
    uint8_t *pages = map_file(file, SIZE, PROT_READ, sharing);
    close(file);
    *name = path;
    return pages;
}

static long long mirror_work(void)
{
    return counter("mirrored_bytes") + counter("pushes") + counter("pinned_bytes_read");
}

static void expect_one_copy(int sharing, unsigned flags)
{
    const char *path;
    uint8_t *model = map_named_file(sharing, &path);

    fixture_context();

    long long before = mirror_work(), written = counter("pinned_bytes_written");
    fixture_register(model, SIZE, flags);
    CUdeviceptr device = fixture_device_pointer(model);
    expect_kernel_reads(device, 1);
    EXPECT_EQ(cu.MemsetD8(device, 0, 16), CUDA_ERROR_INVALID_VALUE);

    /* Not even a kernel that breaks the rule reaches the file. */
    EXPECT_OK(kernel_launch(fixture_kernels()->fill_u32, NULL, device, 4, 0, 0));
    EXPECT_OK(cu.MemHostUnregister(model));
    EXPECT_PATTERN(model, SIZE, 1);
    EXPECT_EQ(mirror_work(), before);
    EXPECT_EQ(counter("pinned_bytes_written") - written, SIZE);
}

TEST(a_read_only_file_is_copied_once)
{
    expect_one_copy(MAP_PRIVATE, READ_ONLY);
    expect_one_copy(MAP_SHARED, READ_ONLY);
    expect_one_copy(MAP_SHARED, CU_MEMHOSTREGISTER_READ_ONLY);
}

TEST(a_file_that_is_written_later_is_current_at_the_next_launch_or_copy)
{
    const char *path;
    uint8_t *model = map_named_file(MAP_PRIVATE, &path);
    CUdeviceptr copy = fixture_device_memory(SIZE);

    fixture_register(model, SIZE, READ_ONLY);
    for (uint32_t seed = 2; seed < 5; seed++) {
        write_file(path, seed);
        expect_kernel_reads(fixture_device_pointer(model), seed);
    }
    write_file(path, 5);
    EXPECT_OK(cu.MemcpyHtoD(copy, model, SIZE));
    expect_kernel_reads(copy, 5);
}

/* Only the first write to a page changes the file's time. */
TEST(so_is_one_that_a_later_mapping_writes_and_then_it_rests)
{
    const char *path;
    uint8_t *model = map_named_file(MAP_SHARED, &path);

    fixture_context();
    fixture_register(model, SIZE, READ_ONLY);
    CUdeviceptr device = fixture_device_pointer(model);

    int file = open(path, O_RDWR);
    uint8_t *writable = map_file(file, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED);
    close(file);
    for (uint32_t seed = 2; seed < 5; seed++) {
        pattern_fill(writable, SIZE, seed);
        sleep_ns(30 * MILLISECOND);
        expect_kernel_reads(device, seed);
    }
    pattern_fill(writable, SIZE, 5);
    pages_replace(writable, SIZE, PROT_NONE);
    sleep_ns(30 * MILLISECOND);
    expect_kernel_reads(device, 5);

    long long written = counter("pinned_bytes_written");
    expect_kernel_reads(device, 5);
    EXPECT_EQ(counter("pinned_bytes_written"), written);
}

TEST(memory_in_an_unmapped_files_place_never_reaches_the_gpu)
{
    const char *path;
    uint8_t *model = map_named_file(MAP_SHARED, &path);

    fixture_context();
    fixture_register(model, SIZE, READ_ONLY);
    CUdeviceptr device = fixture_device_pointer(model);
    pages_replace(model, 3 * MIB, PROT_READ | PROT_WRITE);
    write_file(path, 1);
    expect_kernel_reads(device, 1);
}

TEST(the_programs_lock_on_a_file_outlasts_its_registration)
{
    const char *path;
    uint8_t *model = map_named_file(MAP_SHARED, &path);
    int file = open(path, O_RDONLY);
    struct flock lock = {.l_type = F_RDLCK};

    fixture_context();
    EXPECT_OK(fcntl(file, F_SETLK, &lock));
    fixture_register(model, SIZE, READ_ONLY);
    EXPECT_OK(cu.MemHostUnregister(model));
    lock.l_type = F_WRLCK;
    EXPECT_OK(fcntl(file, F_OFD_GETLK, &lock));
    close(file);
    EXPECT_EQ(lock.l_type, F_RDLCK);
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
