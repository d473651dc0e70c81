/* The traps of dlsym and dlclose, over the fake driver. */
#include "fake/driver.h"
#include "fakes.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

typedef void *(*lookup_call)(void *, const char *);

static void expect_rescue(void *driver)
{
    uint8_t *bytes = pages_map(MIB);
    EXPECT_OK(CALL(driver, MemHostRegister, "_v2")(bytes, MIB, 0));
    EXPECT_OK(CALL(driver, MemHostUnregister, "")(bytes));
}

static int build_of(void *driver)
{
    int build = 0;
    EXPECT_OK(CALL(driver, DeviceGetAttribute,
                   "")(&build, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0));
    return build;
}

TEST_ALONE(dlsym_rescues_a_driver_opened_by_path)
{
    expect_rescue(fake_open(FIRST_DRIVER, RTLD_LOCAL));
}

TEST_ALONE(dlsym_default_rescues_a_global_driver)
{
    fake_open(FIRST_DRIVER, RTLD_GLOBAL);
    expect_rescue(RTLD_DEFAULT);
}

TEST_ALONE(dlsym_matches_whole_names)
{
    fake_open(FIRST_DRIVER, RTLD_LOCAL);
    void *bystander = fake_open(FAKE_LIBRARY("bystander"), RTLD_LOCAL);
    EXPECT_EQ(((int (*)(void))symbol(bystander, "cudnnCreate"))(), 41);
    EXPECT_EQ(((int (*)(void))symbol(bystander, "cuMemHostRegister_v2_like"))(), 42);
}

TEST_ALONE(dlsym_keeps_other_handles_apart)
{
    void *bystander = fake_open(FAKE_LIBRARY("bystander"), RTLD_LOCAL);
    CUresult (*lookalike)(void *) = CALL(bystander, MemHostUnregister, "");
    void *driver = fake_open(FIRST_DRIVER, RTLD_LOCAL);
    expect_rescue(driver);

    EXPECT(dlsym(bystander, "cuMemHostRegister_v2") == NULL);
    EXPECT_EQ(lookalike(NULL), 44);
    EXPECT_EQ(CALL(bystander, MemHostUnregister, "")(NULL), 44);
    EXPECT_EQ(CALL(driver, MemHostUnregister, "")(NULL), CUDA_ERROR_INVALID_VALUE);
}

TEST_ALONE(dlsym_invents_no_name)
{
    static const char *const absent[] = {"cuMemHostRegister",      "cuMemHostRegister_v3",
                                         "cuMemHostUnregister_v2", "cuMemcpyBatchAsync_v2",
                                         "cuMemcpyDtoH_v2_ptds",   "cudaHostRegister"};
    void *driver = fake_open(FIRST_DRIVER, RTLD_LOCAL);
    expect_rescue(driver);
    for (size_t i = 0; i < COUNT_OF(absent); i++) {
        test_note("%s", absent[i]);
        EXPECT(dlsym(driver, absent[i]) == NULL);
        const char *message = dlerror();
        EXPECT_TEXT(message, absent[i]);
        EXPECT_NO_TEXT(message, "libpinshim");
    }
}

TEST_ALONE(dlsym_finds_no_cuda_where_there_is_none)
{
    static const char *const names[] = {"cuInit", "cuMemHostRegister_v2", "cuGetProcAddress",
                                        "cudaHostRegister"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        test_note("%s", names[i]);
        EXPECT(dlsym(RTLD_DEFAULT, names[i]) == NULL);
        EXPECT_TEXT(dlerror(), names[i]);
        EXPECT(dlsym(dlopen(NULL, RTLD_NOW), names[i]) == NULL);
    }
}

TEST_ALONE(dlsym_keeps_the_32_bit_names_apart)
{
    void *driver = fake_open(FIRST_DRIVER, RTLD_LOCAL);
    const struct fake_call *(*last_call)(void) = symbol(driver, "fake_last_call");
    CUresult (*upload)(unsigned, const void *, unsigned) = symbol(driver, "cuMemcpyHtoD");
    EXPECT_OK(upload(0x1000, "", 1));
    EXPECT(strcmp(last_call()->name, "cuMemcpyHtoD") == 0);
}

TEST_ALONE(dlsym_searches_the_callers_scope)
{
    void *bystander = fake_open(FAKE_LIBRARY("bystander"), RTLD_LOCAL);
    lookup_call from_bystander = symbol(bystander, "bystander_lookup");
    EXPECT(dlsym(RTLD_DEFAULT, "cudnnCreate") == NULL);
    EXPECT(from_bystander(RTLD_DEFAULT, "cudnnCreate") == symbol(bystander, "cudnnCreate"));
}

TEST_ALONE(dlsym_next_starts_after_the_caller)
{
    void *bystander = fake_open(FAKE_LIBRARY("bystander"), RTLD_GLOBAL);
    lookup_call from_bystander = symbol(bystander, "bystander_lookup");
    EXPECT(dlsym(RTLD_NEXT, "cudnnCreate") == symbol(bystander, "cudnnCreate"));
    EXPECT(from_bystander(RTLD_NEXT, "cudnnCreate") == NULL);
    EXPECT(from_bystander(RTLD_NEXT, "cuMemHostUnregister") == NULL);
}

/* The fake lacks most of what the shim looks for, so any lookup of its own would show. */
TEST_ALONE(dlerror_stays_empty)
{
    void *driver = fake_open(FIRST_DRIVER, RTLD_LOCAL);
    dlerror();
    symbol(RTLD_DEFAULT, "getpid");
    EXPECT(dlerror() == NULL);
    CUresult (*host_register)(void *, size_t, unsigned) = CALL(driver, MemHostRegister, "_v2");
    EXPECT(dlerror() == NULL);
    EXPECT_OK(host_register(pages_map(MIB), MIB, 0));
    EXPECT(dlerror() == NULL);
    EXPECT_OK(dlclose(fake_open(FAKE_LIBRARY("bystander"), RTLD_LOCAL)));
    EXPECT(dlerror() == NULL);
}

TEST_ALONE(dlerror_stays_pending)
{
    void *driver = fake_open(FIRST_DRIVER, RTLD_LOCAL);
    CUresult (*host_register)(void *, size_t, unsigned) = CALL(driver, MemHostRegister, "_v2");
    CUresult (*host_unregister)(void *) = CALL(driver, MemHostUnregister, "");
    uint8_t *bytes = pages_map(MIB);
    EXPECT(dlsym(driver, "no_such_name") == NULL);
    EXPECT_OK(host_register(bytes, MIB, 0));
    EXPECT_OK(host_unregister(bytes));
    EXPECT_TEXT(dlerror(), "no_such_name");
}

TEST_ALONE(errno_survives_lookups_and_rescues)
{
    void *driver = fake_open(FIRST_DRIVER, RTLD_LOCAL);
    uint8_t *bytes = pages_map(MIB);
    errno = EDOM;
    CUresult (*host_register)(void *, size_t, unsigned) = CALL(driver, MemHostRegister, "_v2");
    EXPECT_EQ(errno, EDOM);
    EXPECT_EQ(host_register(bytes, MIB + 1, 0), CUDA_ERROR_INVALID_VALUE);
    EXPECT_EQ(errno, EDOM);
    EXPECT_OK(host_register(bytes, MIB, 0));
    EXPECT_EQ(errno, EDOM);
    EXPECT_OK(CALL(driver, MemHostUnregister, "")(bytes));
    EXPECT_EQ(errno, EDOM);
}

/* This driver cannot allocate pinned memory, so there is nothing to map a range with. */
TEST_ALONE(a_rescue_that_cannot_work_returns_the_drivers_error)
{
    void *driver = fake_open(FIRST_DRIVER, RTLD_LOCAL);
    uint8_t *bytes = pages_map(MIB);
    pattern_fill(bytes, MIB, 1);
    EXPECT_EQ(CALL(driver, MemHostRegister, "_v2")(bytes, MIB, CU_MEMHOSTREGISTER_DEVICEMAP),
              CUDA_ERROR_NOT_SUPPORTED);
    EXPECT_PATTERN(bytes, MIB, 1);
}

TEST_ALONE(a_driver_can_be_unloaded_and_another_loaded)
{
    uint8_t *left_registered = pages_map(MIB);
    for (int round = 0; round < 4; round++) {
        test_note("round %d", round);
        void *driver = fake_open(round % 2 ? SECOND_DRIVER : FIRST_DRIVER, RTLD_LOCAL);
        EXPECT_EQ(build_of(driver), 1 + round % 2);
        expect_rescue(driver);
        EXPECT_OK(CALL(driver, MemHostRegister, "_v2")(left_registered, MIB, 0));
        EXPECT_OK(dlclose(driver));
        EXPECT(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD) == NULL);
    }
}

TEST_ALONE(closing_one_of_two_handles_keeps_registrations)
{
    void *driver = fake_open(FIRST_DRIVER, RTLD_LOCAL);
    uint8_t *bytes = pages_map(MIB);
    CUresult (*host_unregister)(void *) = CALL(driver, MemHostUnregister, "");
    EXPECT_OK(CALL(driver, MemHostRegister, "_v2")(bytes, MIB, 0));
    EXPECT_OK(dlclose(fake_open(FIRST_DRIVER, RTLD_LOCAL)));
    EXPECT_OK(host_unregister(bytes));
}

struct churn {
    CUresult (*host_register)(void *, size_t, unsigned);
    CUresult (*host_unregister)(void *);
    uint8_t *bytes;
    atomic_bool stop;
};

static void *churn_registrations(void *argument)
{
    struct churn *churn = argument;
    while (!churn->stop) {
        EXPECT_OK(churn->host_register(churn->bytes, 64, 0));
        EXPECT_OK(churn->host_unregister(churn->bytes));
    }
    return NULL;
}

/* ASan's allocator does not guard its own locks at a fork. A child with a full cache needs none. */
static void fill_allocator_cache(void)
{
    for (size_t size = 16; size <= KIB; size += 16) {
        void *volatile block = malloc(size);
        free(block);
    }
}

TEST_ALONE(a_child_inherits_no_held_lock)
{
    if (getenv("PINSHIM_TEST_EMULATOR"))
        test_skip("a forked qemu can inherit a lock of its own, and hang");
    void *driver = fake_open(FIRST_DRIVER, RTLD_LOCAL);
    struct churn churn = {CALL(driver, MemHostRegister, "_v2"), CALL(driver, MemHostUnregister, ""),
                          pages_map(4 * KIB), false};
    pthread_t thread;
    fill_allocator_cache();
    EXPECT_OK(pthread_create(&thread, NULL, churn_registrations, &churn));
    int status = 0;
    for (int i = 0; i < 100 && status == 0; i++) {
        pid_t child = fork();
        if (child == 0) {
            test_deadline(20);
            EXPECT_OK(churn.host_register(churn.bytes + 64, 64, 0));
            EXPECT_OK(CALL(driver, MemHostUnregister, "")(churn.bytes + 64));
            _exit(0);
        }
        waitpid(child, &status, 0);
    }
    churn.stop = true;
    pthread_join(thread, NULL);
    EXPECT_OK(status);
}
