/* Which wrapper cuGetProcAddress hands out, and what it forwards to, over the fake driver. */
#include "fake/driver.h"
#include "fakes.h"

#include <string.h>

#define PER_THREAD CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM

static void *driver;

static void *resolve(const char *name, int version, uint64_t flags)
{
    if (!driver)
        driver = fake_open(FIRST_DRIVER, RTLD_LOCAL);
    void *function = NULL;
    int status = -1;
    test_note("%s at %d, flags %d", name, version, (int)flags);
    EXPECT_OK(CALL(driver, GetProcAddress, "_v2")(name, &function, version, flags, &status));
    EXPECT_EQ(status, function == NULL);
    return function;
}

#define RESOLVE(member, version, flags) \
    ((__typeof__(cu.member))resolve("cu" #member, version, flags))

static const uint64_t *expect_reached(const char *name)
{
    const struct fake_call *call =
        ((const struct fake_call *(*)(void))symbol(driver, "fake_last_call"))();
    if (strcmp(call->name, name) != 0)
        FAIL("the call reached %s, not %s", call->name, name);
    return call->arguments;
}

TEST_ALONE(proc_address_passes_failures_through)
{
    EXPECT(resolve("", 12000, 0) == NULL);
    EXPECT(resolve("cuMemcpyBatchAsync", 13000, 0) == NULL);
    EXPECT(resolve("cuMemHostRegister_v2", 12000, 0) == NULL);
    EXPECT(resolve("cuMemHostRegister", 4000, 0) == NULL);

    void *function = NULL;
    CUresult (*lookup)(const char *, void **, int, uint64_t) = symbol(driver, "cuGetProcAddress");
    EXPECT_EQ(lookup("cuMemsetD8", &function, 11030, 0), CUDA_ERROR_NOT_FOUND);
    EXPECT(function == NULL);
    EXPECT_EQ(lookup(NULL, &function, 11030, 0), CUDA_ERROR_INVALID_VALUE);
    EXPECT_EQ(lookup("cuMemHostRegister", NULL, 11030, 0), CUDA_ERROR_INVALID_VALUE);
}

TEST_ALONE(proc_address_leaves_other_calls_alone)
{
    void *init = resolve("cuInit", 12000, 0);
    EXPECT(init == symbol(driver, "cuInit"));
}

TEST_ALONE(proc_address_wrapper_calls_the_pointer_that_the_driver_gave)
{
    CUresult (*upload)(CUdeviceptr, const void *, size_t) = RESOLVE(MemcpyHtoD, 3020, 0);
    EXPECT_OK(upload(1ULL << 40, "", 1ULL << 33));
    EXPECT_EQ(expect_reached("unexported_upload")[2], 1ULL << 33);
}

TEST_ALONE(proc_address_keeps_stream_forms_apart)
{
    CUresult (*legacy)(CUstream) = RESOLVE(StreamSynchronize, 7000, 0);
    CUresult (*per_thread)(CUstream) = RESOLVE(StreamSynchronize, 7000, PER_THREAD);
    CUresult (*too_old)(CUstream) = RESOLVE(StreamSynchronize, 2000, PER_THREAD);
    EXPECT_OK(legacy(NULL));
    expect_reached("cuStreamSynchronize");
    EXPECT_OK(per_thread(NULL));
    expect_reached("cuStreamSynchronize_ptsz");
    EXPECT_OK(too_old(NULL));
    expect_reached("cuStreamSynchronize");
    EXPECT_OK(RESOLVE(MemcpyHtoD, 12000, PER_THREAD)(0x1000, "", 1));
    expect_reached("cuMemcpyHtoD_v2_ptds");
}

TEST_ALONE(proc_address_keeps_versions_apart)
{
    CUresult (*upload)(CUdeviceptr, const void *, size_t) = RESOLVE(MemcpyHtoD, 3020, 0);
    CUresult (*narrow)(unsigned, const void *, unsigned) = resolve("cuMemcpyHtoD", 3010, 0);
    CUresult (*wait_current)(void) = resolve("cuCtxSynchronize", 12090, 0);
    CUresult (*wait_named)(CUcontext) = resolve("cuCtxSynchronize", 13000, 0);
    EXPECT_OK(narrow(0x1000, "", 1));
    expect_reached("cuMemcpyHtoD");
    EXPECT_OK(upload(0x1000, "", 1));
    expect_reached("unexported_upload");
    EXPECT_OK(wait_current());
    expect_reached("cuCtxSynchronize");
    EXPECT_OK(wait_named((CUcontext)0x1000));
    EXPECT_EQ(expect_reached("cuCtxSynchronize_v2")[0], 0x1000);
}

static void count_call(void *calls)
{
    ++*(int *)calls;
}

TEST_ALONE(proc_address_passes_an_argument_added_in_13_1)
{
    int calls = 0;
    CUresult (*launch)(CUstream, CUhostFn, void *, unsigned) =
        resolve("cuLaunchHostFunc", 13010, 0);
    EXPECT_OK(RESOLVE(LaunchHostFunc, 13000, 0)(NULL, count_call, &calls));
    expect_reached("cuLaunchHostFunc");
    EXPECT_OK(launch(NULL, count_call, &calls, 0x1234));
    EXPECT_EQ(expect_reached("cuLaunchHostFunc_v2")[1], 0x1234);
    EXPECT_EQ(calls, 2);
}

TEST_ALONE(proc_address_does_not_wrap_an_unknown_signature)
{
    static const char *const names[] = {"cuMemcpyHtoD", "cuStreamSynchronize"};
    CUresult (*known)(CUstream) = RESOLVE(StreamSynchronize, 12000, 0);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        future_call call = resolve(names[i], FUTURE_VERSION, 0);
        EXPECT_OK(call(1, 2, 3, 4, 5, 6, 7, 8, 9, 10));
        const uint64_t *arguments = expect_reached("future");
        for (int n = 0; n < FUTURE_ARGUMENTS; n++)
            EXPECT_EQ(arguments[n], n + 1);
    }
    EXPECT_OK(known(NULL));
    expect_reached("cuStreamSynchronize");
}

TEST_ALONE(proc_address_wraps_a_known_form_at_a_newer_version)
{
    uint8_t *bytes = pages_map(MIB);
    EXPECT_OK(RESOLVE(MemHostRegister, FUTURE_VERSION, 0)(bytes, MIB, 0));
    EXPECT_OK(RESOLVE(MemHostUnregister, FUTURE_VERSION, 0)(bytes));
}
