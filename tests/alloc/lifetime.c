/* Before CUDA starts, after the program's contexts have gone, and at exit. */
#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

#include "heap.h"

TEST_ALONE(a_program_without_cuda_gets_no_driver)
{
    heap.free(ordinary_malloc(LISTED, 1));
    EXPECT(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD) == NULL);
}

TEST_ALONE(a_child_forked_before_cuinit_can_use_cuda)
{
    if (!client_load())
        test_skip("there is no driver");
    uint8_t *early = ordinary_malloc(LOW, 1);
    int count;
    EXPECT_EQ(cu.DeviceGetCount(&count), CUDA_ERROR_NOT_INITIALIZED);

    pid_t child = fork();
    if (child == 0) {
        EXPECT_OK(client_start(NULL));
        expect_same_address(pinned_malloc(LOW, 2), LOW);
        EXPECT_PATTERN(early, LOW, 1);
        _exit(0);
    }
    expect_child_succeeded(child);
    heap.free(early);
}

TEST_ALONE(a_pending_dlerror_survives)
{
    fixture_driver();
    EXPECT(dlopen("libabsent.so", RTLD_NOW) == NULL);
    heap.free(pinned_malloc(LOW, 1));
    EXPECT_TEXT(dlerror(), "libabsent.so");
}

static CUcontext current_context(void)
{
    CUcontext context;
    EXPECT_OK(cu.CtxGetCurrent(&context));
    return context;
}

TEST_ALONE(the_programs_contexts_are_left_alone)
{
    fixture_driver();
    uint8_t *first = pinned_malloc(LOW, 1);
    EXPECT(current_context() == NULL);
    unsigned flags;
    int active;
    EXPECT_OK(cu.DevicePrimaryCtxGetState(0, &flags, &active));
    EXPECT(!active);

    CUcontext primary = fixture_context();
    heap.free(pinned_malloc(HIGH, 2));
    EXPECT(current_context() == primary);
    expect_same_address(first, LOW);
    heap.free(first);
}

TEST_ALONE(memory_outlives_the_programs_contexts)
{
    fixture_driver();
    CUcontext context;
    EXPECT_OK(cu.CtxCreate(&context, 0, 0));
    uint8_t *before_destroy = pinned_malloc(LOW, 1);
    EXPECT_OK(cu.CtxDestroy(context));
    EXPECT_OK(client_start(NULL));
    uint8_t *before_reset = pinned_malloc(LOW, 2);
    EXPECT_OK(cu.DevicePrimaryCtxReset(0));

    EXPECT_PATTERN(before_destroy, LOW, 1);
    EXPECT_GE(heap.usable_size(before_destroy), LOW);
    heap.free(before_destroy);
    before_reset = heap.realloc(before_reset, HIGH);
    EXPECT_PATTERN(before_reset, LOW, 2);
    expect_same_address(before_reset, HIGH);
    heap.free(before_reset);
}

static uint8_t *kept[3];

/* Registered before the driver starts, so it runs after the driver's own exit handlers. */
static void use_at_exit(void)
{
    static uint8_t wanted[LOW];
    if (!kept[COUNT_OF(kept) - 1])
        return;
    pattern_fill(wanted, LOW, 1);
    bool intact = heap.usable_size(kept[0]) >= LARGE;
    kept[0] = heap.realloc(kept[0], LISTED);
    for (size_t i = 0; i < COUNT_OF(kept); i++) {
        for (size_t j = 0; j < LOW; j++)
            intact &= kept[i][j] == wanted[j];
        heap.free(kept[i]);
    }
    if (!intact)
        _exit(EXIT_FAILURE);
}

TEST_ALONE(memory_lasts_through_exit)
{
    EXPECT_OK(atexit(use_at_exit));
    fixture_context();
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        kept[i] = pinned_malloc(LARGE, 1);
}
