/* The exported cudaHost* calls, over fake runtimes, on a board that registers nothing. */
#include "fake/runtime.h"
#include "fakes.h"

#include <stdlib.h>
#include <string.h>

enum {
    SIZE = 3 * 1000 * 1000,
};

static const struct runtime_user *open_user(const char *name, enum runtime_style style, int flags)
{
    const struct runtime_user *user = symbol(fake_open(name, flags), "runtime_user");
    user->set_style(style);
    return user;
}

static const struct runtime_user *open_first_user(enum runtime_style style)
{
    return open_user(FAKE_LIBRARY("user-10"), style, RTLD_LOCAL);
}

/* Leaves the runtime's pending error alone. */
static void expect_rescue(const struct runtime_user *user)
{
    uint8_t *bytes = pages_map(SIZE + 8) + 8;
    void *device = NULL;
    EXPECT_OK(user->host_register(bytes, SIZE, CU_MEMHOSTREGISTER_DEVICEMAP));
    EXPECT_OK(user->get_device_pointer(&device, bytes, 0));

    fixture_context();
    EXPECT_OK(cu.MemsetD8(client_address(device), 9, SIZE));
    EXPECT_OK(cu.CtxSynchronize());
    EXPECT_EQ(bytes[0] + bytes[SIZE / 2] + bytes[SIZE - 1] + bytes[SIZE], 3 * 9);
    EXPECT_OK(user->host_unregister(bytes));
}

static void expect_pending_errors_kept(const struct runtime_user *user)
{
    expect_rescue(user);
    EXPECT_OK(user->get_last_error());

    EXPECT_EQ(user->set_device(99), RUNTIME_INVALID_DEVICE);
    expect_rescue(user);
    EXPECT_EQ(user->get_last_error(), RUNTIME_INVALID_DEVICE);
    EXPECT_OK(user->get_last_error());
}

TEST_ALONE(runtime_that_uses_dlsym)
{
    expect_pending_errors_kept(open_first_user(RUNTIME_USES_DLSYM));
}

TEST_ALONE(runtime_that_uses_proc_address)
{
    expect_pending_errors_kept(open_first_user(RUNTIME_USES_PROC_ADDRESS));
}

TEST_ALONE(runtime_that_refuses_by_itself)
{
    expect_pending_errors_kept(open_first_user(RUNTIME_REFUSES));
}

TEST_ALONE(runtime_that_refuses_in_the_global_scope)
{
    expect_pending_errors_kept(open_user(FAKE_LIBRARY("user-10"), RUNTIME_REFUSES, RTLD_GLOBAL));
}

TEST_ALONE(runtime_that_refuses_with_an_error_pending_from_the_start)
{
    const struct runtime_user *user = open_first_user(RUNTIME_REFUSES);
    EXPECT_EQ(user->set_device(99), RUNTIME_INVALID_DEVICE);
    expect_rescue(user);
    EXPECT_EQ(user->get_last_error(), RUNTIME_INVALID_DEVICE);
}

/* As ctypes reaches it. */
TEST_ALONE(runtime_that_refuses_found_by_dlsym)
{
    void *runtime = fake_open("libcudart.so.10", RTLD_LOCAL);
    ((void (*)(enum runtime_style))symbol(runtime, "runtime_set_style"))(RUNTIME_REFUSES);
    expect_pending_errors_kept(&(struct runtime_user){
        .set_device = symbol(runtime, "cudaSetDevice"),
        .get_last_error = symbol(runtime, "cudaGetLastError"),
        .host_register = symbol(runtime, "cudaHostRegister"),
        .host_unregister = symbol(runtime, "cudaHostUnregister"),
        .get_device_pointer = symbol(runtime, "cudaHostGetDevicePointer"),
    });
}

TEST_ALONE(runtime_reached_by_a_tail_call)
{
    struct runtime_user user = *open_first_user(RUNTIME_REFUSES);
    user.host_register = user.host_register_by_tail_call;
    expect_pending_errors_kept(&user);
}

static void expect_real_errors_pending(const struct runtime_user *user)
{
    uint8_t *bytes = pages_map(SIZE);
    void *device = NULL;
    EXPECT_OK(user->host_register(bytes, SIZE, 0));
    EXPECT_EQ(user->host_register(bytes, SIZE, 0), CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
    EXPECT_NE(user->get_last_error(), 0);
    EXPECT_OK(user->host_unregister(bytes));
    EXPECT_EQ(user->host_unregister(bytes), CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
    EXPECT_EQ(user->get_last_error(), CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
    EXPECT_EQ(user->get_device_pointer(&device, bytes, 0), CUDA_ERROR_INVALID_VALUE);
    EXPECT_EQ(user->get_last_error(), CUDA_ERROR_INVALID_VALUE);
    EXPECT_EQ(user->host_register(NULL, SIZE, 0), CUDA_ERROR_INVALID_VALUE);
}

TEST_ALONE(real_errors_stay_pending)
{
    expect_real_errors_pending(open_first_user(RUNTIME_USES_DLSYM));
}

TEST_ALONE(real_errors_stay_pending_where_the_runtime_refuses)
{
    expect_real_errors_pending(open_first_user(RUNTIME_REFUSES));
}

TEST_ALONE(each_local_runtime_gets_its_own_users_calls)
{
    const struct runtime_user *users[] = {
        open_first_user(RUNTIME_REFUSES),
        open_user(FAKE_LIBRARY("user-12"), RUNTIME_USES_PROC_ADDRESS, RTLD_LOCAL),
    };
    for (int round = 0; round < 4; round++) {
        const struct runtime_user *user = users[round % 2], *other = users[1 - round % 2];
        int other_calls = other->call_count();
        test_note("round %d", round);
        expect_pending_errors_kept(user);
        expect_real_errors_pending(user);
        EXPECT_NE(user->get_last_error(), 0);
        EXPECT_EQ(other->call_count(), other_calls);
    }
}

TEST_ALONE(a_runtime_can_be_unloaded_and_another_loaded)
{
    void *library = fake_open(FAKE_LIBRARY("user-10"), RTLD_LOCAL);
    expect_rescue(symbol(library, "runtime_user"));
    EXPECT_OK(dlclose(library));
    EXPECT(dlopen("libcudart.so.10", RTLD_NOW | RTLD_NOLOAD) == NULL);
    expect_pending_errors_kept(open_user(FAKE_LIBRARY("user-12"), RUNTIME_REFUSES, RTLD_LOCAL));
}

/* The two field cases that involve a runtime. They also run without the shim, to show the fault. */

TEST_ALONE(field_ignored_results_leave_no_stale_error)
{
    if (getenv("PINSHIM_TEST_EMULATOR") && page_size() > 4096)
        test_skip("qemu only pretends to have large pages");

    const struct runtime_user *user = open_first_user(RUNTIME_USES_DLSYM);
    uint8_t *heap = malloc(SIZE), *back = pages_map(SIZE);
    test_defer(free, heap);
    pattern_fill(heap, SIZE, 1);
    fixture_context();
    CUdeviceptr device = fixture_device_memory(SIZE);

    user->host_register(heap, SIZE, 0);
    cu.MemcpyHtoD(device, heap, SIZE);
    user->host_unregister(heap);
    EXPECT_EQ(user->get_last_error(), shim_is_loaded() ? 0 : CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
    EXPECT_OK(cu.MemcpyDtoH(back, device, SIZE));
    EXPECT_PATTERN(back, SIZE, 1);
}

TEST_ALONE(field_a_failed_attempt_does_not_replace_an_older_error)
{
    const struct runtime_user *user = open_first_user(RUNTIME_USES_DLSYM);
    user->set_device(99);
    user->host_register(pages_map(SIZE), SIZE, 0);
    EXPECT_EQ(user->get_last_error(),
              shim_is_loaded() ? RUNTIME_INVALID_DEVICE : CUDA_ERROR_NOT_SUPPORTED);
}
