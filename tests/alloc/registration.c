/* What the shim makes of born-pinned memory, and of other memory while the mode is on. */
#include <sys/mman.h>

#include "heap.h"

#define FLAGS (CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP)

static void expect_unknown(void *memory)
{
    CUdeviceptr address;
    unsigned value;
    EXPECT_EQ(cu.MemHostGetDevicePointer(&address, memory, 0), CUDA_ERROR_INVALID_VALUE);
    EXPECT_EQ(cu.MemHostGetFlags(&value, memory), CUDA_ERROR_INVALID_VALUE);
    EXPECT_EQ(
        cu.PointerGetAttribute(&value, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, client_address(memory)),
        CUDA_ERROR_INVALID_VALUE);
}

static void register_at_same_address(uint8_t *memory, size_t size)
{
    expect_unknown(memory);
    EXPECT_OK(cu.MemHostRegister(memory, size, FLAGS));
    EXPECT_EQ(fixture_device_pointer(memory), client_address(memory));
    EXPECT_EQ(fixture_device_pointer(memory + size - 1), client_address(memory + size - 1));
    expect_same_address(memory, size);
}

static void expect_rescued(uint8_t *memory, size_t size)
{
    expect_unknown(memory);
    EXPECT_OK(cu.MemHostRegister(memory, size, FLAGS));
    expect_kernel_reaches(memory, size);
    EXPECT_OK(cu.MemHostUnregister(memory));
}

TEST(registration_gives_the_host_address)
{
    fixture_context();
    uint8_t *memory = pinned_malloc(LISTED, 1);
    register_at_same_address(memory, LISTED);
    EXPECT_EQ(cu.MemHostRegister(memory + 8, 8, 0), CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
    EXPECT_EQ(cu.MemFreeHost(memory), CUDA_ERROR_INVALID_VALUE);
    EXPECT_OK(cu.MemHostUnregister(memory));
    expect_unknown(memory);
    EXPECT_EQ(cu.MemHostUnregister(memory), CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
    heap.free(memory);
}

TEST(registration_of_a_part_reports_that_part)
{
    CUcontext context = fixture_context(), owner;
    uint8_t *memory = pinned_malloc(LISTED, 1), *part = memory + 256;
    register_at_same_address(part, MIB);
    expect_unknown(memory);
    expect_unknown(part + MIB);

    CUdeviceptr start;
    size_t size;
    EXPECT_OK(cu.MemGetAddressRange(&start, &size, client_address(part + 9)));
    EXPECT_EQ(start, client_address(part));
    EXPECT_EQ(size, MIB);
    EXPECT_OK(cu.PointerGetAttribute(&owner, CU_POINTER_ATTRIBUTE_CONTEXT, start));
    EXPECT(owner == context);
    EXPECT_OK(cu.MemHostUnregister(part));
    heap.free(memory);
}

TEST(registration_of_other_memory_works_as_without_the_mode)
{
    fixture_context();
    const size_t sizes[] = {8, UNLISTED, 8 * MIB};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        test_note("%zu bytes", sizes[i]);
        uint8_t *memory = ordinary_malloc(sizes[i], 1);
        expect_rescued(memory, sizes[i]);
        heap.free(memory);
    }
    if (sim_is_present())
        EXPECT_EQ(sim_count("registrations"), 0);
}

TEST_ALONE(registration_ends_with_its_context)
{
    fixture_driver();
    CUcontext context;
    EXPECT_OK(cu.CtxCreate(&context, 0, 0));
    uint8_t *memory = pinned_malloc(LISTED, 1);
    EXPECT_OK(cu.MemHostRegister(memory, LISTED, FLAGS));
    EXPECT_OK(cu.CtxDestroy(context));

    fixture_context();
    EXPECT_PATTERN(memory, LISTED, 1);
    register_at_same_address(memory, LISTED);
    EXPECT_OK(cu.MemHostUnregister(memory));
    heap.free(memory);
}

/* Realm's start-up: its replicated heap, its intermediate buffers and its system memory. */
TEST(realm_sequence)
{
    fixture_context();
    void *replicated;
    EXPECT_OK(heap.posix_memalign(&replicated, 4096, 16 * MIB));
    register_at_same_address(replicated, 16 * MIB);

    void *buffers = heap.malloc(64 * MIB);
    EXPECT_OK(cu.MemHostRegister(buffers, 64 * MIB, FLAGS));
    EXPECT_OK(cu.MemHostUnregister(buffers));
    size_t size = 32 * MIB;
    void *system = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    EXPECT(system != MAP_FAILED);
    CUresult result = cu.MemHostRegister(system, size, FLAGS);
    if (setting_is("PINSHIM_BOARD", "nano") && setting_is("PINSHIM_PRESET", "legion"))
        EXPECT_EQ(result, CUDA_ERROR_NOT_SUPPORTED);
    if (!result)
        EXPECT_OK(cu.MemHostUnregister(system));

    CUdeviceptr device = fixture_device_memory(16 * MIB);
    pattern_fill(system, 16 * MIB, 5);
    EXPECT_OK(cu.MemcpyHtoD(device, system, 16 * MIB));
    EXPECT_OK(cu.MemcpyDtoH(replicated, device, 16 * MIB));
    EXPECT_PATTERN(replicated, 16 * MIB, 5);

    EXPECT_OK(cu.MemHostUnregister(replicated));
    heap.free(replicated);
    heap.free(buffers);
    munmap(system, size);
}
