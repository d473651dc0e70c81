/* However a context ends, its registrations end with it and the data stays in place. */
#include "support/support.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

enum {
    RANGES = 3,
    MARK = 0x5a,
};

struct range {
    uint8_t *start;
    size_t size;
};

/* One for copies only, then a large and a small one that the GPU has just been told to write. */
static void register_ranges(struct range ranges[RANGES])
{
    for (int i = 0; i < RANGES; i++) {
        size_t size = i == 2 ? 100 : 4 * MIB + 100;
        ranges[i] = (struct range){pages_map_like_numpy(size + 8) + 8, size};
        memset(ranges[i].start, i ? 0 : MARK, size);
        EXPECT_OK(cu.MemHostRegister(ranges[i].start, size, i ? CU_MEMHOSTREGISTER_DEVICEMAP : 0));
        if (i)
            EXPECT_OK(cu.MemsetD8Async(fixture_device_pointer(ranges[i].start), MARK, size, NULL));
    }
}

static void expect_marked(const struct range *range)
{
    EXPECT_EQ(range->start[0], MARK);
    EXPECT_BYTES(range->start + 1, range->start, range->size - 1);
}

static void expect_ended(const struct range ranges[RANGES])
{
    if (sim_is_present()) {
        EXPECT_EQ(sim_count("pinned_bytes"), 0);
        EXPECT_EQ(sim_count("registrations"), 0);
    }
    CUcontext next;
    EXPECT_OK(cu.CtxCreate(&next, 0, 0));
    for (int i = 0; i < RANGES; i++) {
        test_note("range %d", i);
        expect_marked(&ranges[i]);
        EXPECT_UNKNOWN(cu.MemHostUnregister(ranges[i].start));
        EXPECT_OK(
            cu.MemHostRegister(ranges[i].start, ranges[i].size, CU_MEMHOSTREGISTER_DEVICEMAP));
        expect_round_trip(ranges[i].start, ranges[i].size);
        EXPECT_OK(cu.MemHostUnregister(ranges[i].start));
    }
    EXPECT_OK(cu.CtxDestroy(next));
}

static void *driver_call(const char *name)
{
    fixture_driver();
    void *function = dlsym(client_handle(), name);
    if (!function)
        test_skip("the driver lacks this call");
    return function;
}

static void end_own_context_with(const char *name, bool while_current)
{
    struct range ranges[RANGES];
    CUresult (*end)(CUcontext) = driver_call(name);
    CUcontext context;
    EXPECT_OK(cu.CtxCreate(&context, 0, 0));
    register_ranges(ranges);
    if (!while_current)
        EXPECT_OK(cu.CtxPopCurrent(&context));
    EXPECT_OK(end(context));
    expect_ended(ranges);
}

static void end_primary_context_with(const char *name)
{
    struct range ranges[RANGES];
    CUresult (*end)(CUdevice) = driver_call(name);
    EXPECT_OK(client_start(NULL));
    register_ranges(ranges);
    EXPECT_OK(end(0));
    expect_ended(ranges);
}

TEST_ALONE(destroy)
{
    end_own_context_with("cuCtxDestroy_v2", true);
    end_own_context_with("cuCtxDestroy_v2", false);
}

TEST_ALONE(destroy_by_its_old_name)
{
    end_own_context_with("cuCtxDestroy", true);
}

TEST_ALONE(detach)
{
    end_own_context_with("cuCtxDetach", true);
}

TEST_ALONE(reset)
{
    end_primary_context_with("cuDevicePrimaryCtxReset_v2");
}

TEST_ALONE(reset_by_its_old_name)
{
    end_primary_context_with("cuDevicePrimaryCtxReset");
}

TEST_ALONE(release)
{
    end_primary_context_with("cuDevicePrimaryCtxRelease");
    end_primary_context_with("cuDevicePrimaryCtxRelease_v2");
}

static void expect_alive(const struct range ranges[RANGES], const CUdeviceptr device)
{
    EXPECT_EQ(fixture_device_pointer(ranges[1].start), device);
    EXPECT_OK(cu.CtxSynchronize());
    for (int i = 0; i < RANGES; i++) {
        test_note("range %d", i);
        expect_marked(&ranges[i]);
        expect_round_trip(ranges[i].start, ranges[i].size);
        memset(ranges[i].start, MARK, ranges[i].size);
        EXPECT_TAKEN(cu.MemHostRegister(ranges[i].start, ranges[i].size, 0));
    }
}

TEST_ALONE(only_the_last_release_ends_anything)
{
    struct range ranges[RANGES];
    fixture_driver();
    for (int i = 0; i < 3; i++)
        EXPECT_OK(client_start(NULL));
    register_ranges(ranges);
    CUdeviceptr device = fixture_device_pointer(ranges[1].start);
    for (int i = 0; i < 2; i++) {
        EXPECT_OK(cu.DevicePrimaryCtxRelease(0));
        expect_alive(ranges, device);
    }
    EXPECT_OK(cu.DevicePrimaryCtxRelease(0));
    expect_ended(ranges);
}

TEST_ALONE(only_the_last_detach_ends_anything)
{
    struct range ranges[RANGES];
    CUresult (*attach)(CUcontext *, unsigned) = driver_call("cuCtxAttach");
    CUresult (*detach)(CUcontext) = driver_call("cuCtxDetach");
    CUcontext context;
    EXPECT_OK(cu.CtxCreate(&context, 0, 0));
    EXPECT_OK(attach(&context, 0));
    register_ranges(ranges);
    CUdeviceptr device = fixture_device_pointer(ranges[1].start);
    EXPECT_OK(detach(context));
    expect_alive(ranges, device);
    EXPECT_OK(detach(context));
    expect_ended(ranges);
}

TEST_ALONE(another_contexts_end_changes_nothing)
{
    struct range ranges[RANGES], others[RANGES];
    CUcontext other;
    fixture_context();
    register_ranges(ranges);
    CUdeviceptr device = fixture_device_pointer(ranges[1].start);
    EXPECT_OK(cu.CtxCreate(&other, 0, 0));
    register_ranges(others);
    EXPECT_OK(cu.CtxDestroy(other));
    EXPECT_NE(cu.CtxDestroy(NULL), 0);
    EXPECT_NE(cu.DevicePrimaryCtxReset(99), 0);
    fixture_context();
    expect_alive(ranges, device);
}

/* As when a library's destructor cleans up after main() has returned. */
static uint8_t late_range[4 * MIB + 100];
static uint8_t kept_range[4 * MIB + 100];

static void use_range_at_exit(void)
{
    cu.MemHostUnregister(late_range);
    if (late_range[0] != MARK || memcmp(late_range, late_range + 1, sizeof late_range - 1) != 0)
        abort();
}

TEST_ALONE(a_process_may_exit_with_ranges_registered)
{
    EXPECT_OK(atexit(use_range_at_exit));
    fixture_context();
    memset(late_range, MARK, sizeof late_range);
    EXPECT_OK(cu.MemHostRegister(late_range, sizeof late_range, CU_MEMHOSTREGISTER_DEVICEMAP));
    EXPECT_OK(cu.MemHostRegister(kept_range, sizeof kept_range, CU_MEMHOSTREGISTER_DEVICEMAP));
    EXPECT_OK(cu.MemsetD8Async(fixture_device_pointer(kept_range), MARK, sizeof kept_range, NULL));
}
