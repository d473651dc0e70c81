/* With no CUDA, or with a driver that accepts everything, the shim leaves no trace. */
#include "support/support.h"

#include <dirent.h>
#include <dlfcn.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int count_entries(const char *path)
{
    int count = 0;
    DIR *folder = opendir(path);
    if (!folder)
        test_skip("there is no /proc");
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    closedir(folder);
    return count;
}

static bool has_handler(int signal_number)
{
    /* The kernel's, since the shim's sigaction hides its handler. It starts with the handler. */
    void *action[4] = {0};
    Dl_info owner;
    EXPECT_OK(syscall(SYS_rt_sigaction, signal_number, NULL, action, sizeof(uint64_t)));
    return dladdr(action[0], &owner) && strstr(owner.dli_fname, "libpinshim");
}

TEST_ALONE(no_cuda_means_no_driver_and_no_handler)
{
    EXPECT(shim_is_loaded());
    EXPECT(dlsym(RTLD_DEFAULT, "getpid") != NULL);
    EXPECT(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD) == NULL);
    EXPECT(!has_handler(SIGSEGV));
    EXPECT(!has_handler(SIGBUS));
}

TEST(a_native_range_costs_no_thread_descriptor_or_handler)
{
    size_t size = 8 * MIB;
    uint8_t *bytes = pages_map_like_numpy(size + 8) + 8;
    fixture_kernels();
    sim_require();
    expect_round_trip(bytes, size);
    int threads = count_entries("/proc/self/task"), descriptors = count_entries("/proc/self/fd");

    fixture_register(bytes, size, CU_MEMHOSTREGISTER_DEVICEMAP);
    EXPECT_EQ(fixture_device_pointer(bytes), client_address(bytes));
    expect_kernel_reaches(bytes, size);
    EXPECT_OK(cu.MemHostUnregister(bytes));
    EXPECT_EQ(count_entries("/proc/self/task"), threads);
    EXPECT_EQ(count_entries("/proc/self/fd"), descriptors);
    EXPECT(!has_handler(SIGSEGV));
    EXPECT_EQ(sim_count("cuMemHostAlloc"), 0);
}

#define EXPECT_ONE_DRIVER_CALL(call)           \
    do {                                       \
        long long before = sim_count("*");     \
        EXPECT_OK(call);                       \
        EXPECT_EQ(sim_count("*") - before, 1); \
    } while (0)

TEST(calls_on_a_native_range_are_only_forwarded)
{
    uint8_t *bytes = pages_map(MIB);
    CUfunction fill = fixture_kernels()->fill_u32;
    CUdeviceptr device = fixture_device_memory(MIB), mapped = 0;
    CUstream stream = fixture_stream();
    unsigned flags = 0;
    fixture_register(bytes, MIB, 0);
    /* At the first launch the shim asks once what kind of device this is. */
    expect_kernel_reaches(bytes, MIB);
    EXPECT_ONE_DRIVER_CALL(cu.MemHostGetDevicePointer(&mapped, bytes, 0));
    EXPECT_ONE_DRIVER_CALL(cu.MemHostGetFlags(&flags, bytes));
    EXPECT_ONE_DRIVER_CALL(cu.MemcpyHtoDAsync(device, bytes, MIB, stream));
    EXPECT_ONE_DRIVER_CALL(cu.MemsetD8Async(mapped, 1, MIB, stream));
    EXPECT_ONE_DRIVER_CALL(kernel_launch(fill, stream, mapped, 16, 0, 1));
    EXPECT_ONE_DRIVER_CALL(cu.StreamSynchronize(stream));
    EXPECT_ONE_DRIVER_CALL(cu.MemcpyDtoH(bytes, device, MIB));
}

TEST(the_drivers_own_errors_are_returned)
{
    static const int codes[] = {CUDA_ERROR_DEINITIALIZED, CUDA_ERROR_ILLEGAL_ADDRESS,
                                CUDA_ERROR_UNKNOWN};
    uint8_t *bytes = pages_map(MIB);
    fixture_context();
    for (size_t i = 0; i < COUNT_OF(codes); i++) {
        sim_fail("cuMemHostRegister", 1, codes[i]);
        EXPECT_EQ(cu.MemHostRegister(bytes, MIB, 0), codes[i]);
        EXPECT_UNKNOWN(cu.MemHostUnregister(bytes));
    }
}

TEST_ALONE(nothing_is_rescued_before_the_driver_is_initialised)
{
    EXPECT(client_load());
    EXPECT_EQ(cu.MemHostRegister(pages_map(MIB), MIB, 0), CUDA_ERROR_NOT_INITIALIZED);
}
