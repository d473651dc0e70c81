/* Legion's Realm is recognised by what is loaded, and an option wins over what follows from it. */
#include "fakes.h"

#include <dlfcn.h>
#include <sys/mman.h>

#define REALMS_FLAGS (CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP)

static CUresult register_shared(unsigned flags)
{
    void *bytes = mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CUresult result = cu.MemHostRegister(bytes, MIB, flags);

    if (!result)
        EXPECT_OK(cu.MemHostUnregister(bytes));
    munmap(bytes, MIB);
    return result;
}

static void expect_shared_memory_to_be_declined_with(const char *library)
{
    fixture_context();
    EXPECT_OK(register_shared(REALMS_FLAGS));
    fake_open(library, RTLD_LOCAL);
    log_capture_begin();
    CUresult result = register_shared(REALMS_FLAGS);
    EXPECT_TEXT(log_capture_end(), "Legion's Realm");
    EXPECT_EQ(result, CUDA_ERROR_NOT_SUPPORTED);
    /* These are not Realm's flags, so the range is not Realm's. */
    EXPECT_OK(register_shared(CU_MEMHOSTREGISTER_DEVICEMAP));
}

TEST_ALONE(shared_memory_is_declined_beside_realms_library)
{
    expect_shared_memory_to_be_declined_with("librealm-bundled.so");
}

TEST_ALONE(shared_memory_is_declined_beside_realms_symbols)
{
    expect_shared_memory_to_be_declined_with("libwith-realm.so");
}

TEST_ALONE(chosen_options_leave_shared_memory_rescued)
{
    fixture_context();
    fake_open("librealm-bundled.so", RTLD_LOCAL);
    EXPECT_OK(register_shared(REALMS_FLAGS));
}

/* Realm asks for each range's device pointer, and gives its kernels both addresses. */
TEST_ALONE(host_addresses_work_beside_device_pointers)
{
    CUfunction fill = fixture_kernels()->fill_u32;
    uint32_t *heap = (void *)pages_map(MIB);

    fake_open("librealm-bundled.so", RTLD_LOCAL);
    fixture_register(heap, MIB, REALMS_FLAGS);
    EXPECT_OK(kernel_launch(fill, NULL, fixture_device_pointer(heap), 16, 1, 0));
    EXPECT_OK(kernel_launch(fill, NULL, client_address(heap + 16), 16, 2, 0));
    EXPECT_OK(cu.CtxSynchronize());
    EXPECT_EQ(heap[15], 1);
    EXPECT_EQ(heap[16], 2);
}
