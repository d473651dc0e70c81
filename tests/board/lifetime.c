/* The ends of contexts, of the process and of the library. */
#include <dlfcn.h>
#include <stdlib.h>

#include "boards.h"

TEST_ALONE(a_context_takes_its_own_objects_with_it)
{
    CUcontext first, second;
    CUevent event;
    void *block;
    setenv("PINSHIM_BOARD_DEVICES", "2", 1);
    fixture_driver();
    uint8_t *pages = pages_map(2 * MIB);
    EXPECT_OK(cu.CtxCreate(&first, 0, 0));
    EXPECT_OK(cu.MemHostRegister(pages, MIB, 0));
    EXPECT_OK(cu.CtxCreate(&second, 0, 1));
    EXPECT_OK(cu.MemHostRegister(pages + MIB, MIB, 0));
    EXPECT_EQ(
        fixture_pointer_attribute(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, client_address(pages + MIB)),
        1);
    EXPECT_OK(cu.MemHostAlloc(&block, 100, 0));
    EXPECT_OK(cu.EventCreate(&event, 0));
    EXPECT_OK(cu.CtxDestroy(second));
    EXPECT(!is_mapped(block));
    EXPECT_EQ(sim_count("events") + sim_count("pinned_bytes"), 0);
    EXPECT_EQ(cu.EventQuery(event), CUDA_ERROR_INVALID_HANDLE);
    EXPECT_EQ(cu.MemHostUnregister(pages + MIB), CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
    EXPECT_OK(cu.MemHostUnregister(pages));
}

static int driver_is_gone(void *unused)
{
    (void)unused;
    return cu.CtxSynchronize() == CUDA_ERROR_NOT_INITIALIZED &&
           cu.Init(0) == CUDA_ERROR_NOT_INITIALIZED;
}

TEST(a_forked_child_has_no_driver)
{
    fixture_context();
    CUstream stream = fixture_stream();
    struct gate *gate = gate_close(stream);
    EXPECT_EQ(status_in_child(driver_is_gone, NULL), 1);
    gate_open(gate);
    EXPECT_OK(cu.StreamSynchronize(stream));
}

static void load_work_and_unload(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    CUcontext context;
    CUdeviceptr word;
    if (!library) {
        FAIL("%s", dlerror());
        return;
    }
#define CALL(member, symbol) ((__typeof__(cu.member))dlsym(library, symbol))
    EXPECT_OK(CALL(Init, "cuInit")(0));
    EXPECT_OK(CALL(CtxCreate, "cuCtxCreate_v2")(&context, 0, 0));
    EXPECT_OK(CALL(MemAlloc, "cuMemAlloc_v2")(&word, 4));
    EXPECT_OK(CALL(StreamWaitValue32, "cuStreamWaitValue32")(NULL, word, 1, 0));
    EXPECT_OK(dlclose(library));
    EXPECT(!dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD));
}

TEST_ALONE(the_library_unloads_with_a_stream_that_never_ends)
{
    load_work_and_unload();
    load_work_and_unload();
}
