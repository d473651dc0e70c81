/* Any order of retain, reset and release delivers the kernels' writes, and ends the ranges. */
#include "../order/scene.h"

/* Over a Xavier's limit, with a partial page at each end. */
#define RANGE (4 * MIB + 8)

static uint8_t *range;
static uint32_t value; /* of the last kernel */

static bool is_active(void)
{
    unsigned flags;
    int active = 0;

    EXPECT_OK(cu.DevicePrimaryCtxGetState(0, &flags, &active));
    return active;
}

static void retain(void)
{
    CUcontext context = NULL;

    EXPECT_OK(cu.DevicePrimaryCtxRetain(&context, 0));
    EXPECT_OK(cu.CtxSetCurrent(context));
}

static void write_both_ends(bool is_registered)
{
    struct kernels kernels;

    EXPECT_EQ(cu.MemHostRegister(range, RANGE, MAPPED),
              is_registered ? CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED : CUDA_SUCCESS);
    EXPECT_OK(kernels_load(&kernels));
    value++;
    for (size_t at = 0; at < RANGE; at += RANGE - 4)
        EXPECT_OK(
            kernel_launch(kernels.fill_u32, NULL, fixture_device_pointer(range) + at, 1, value, 0));
    /* A real driver need not finish work before a reset. */
    if (!sim_is_present() || !shim_is_loaded())
        EXPECT_OK(cu.CtxSynchronize());
}

TEST_ALONE(random_orders_deliver_the_writes)
{
    uint64_t random = 1;
    unsigned references = 0;
    bool is_registered = false;

    fixture_driver();
    range = pages_map(RANGE + page_size()) + 16;
    for (int step = 0; step < (sim_is_present() ? 120 : 25); step++) {
        size_t choice = random_below(&random, 8);

        test_note("step %d, with %u references", step, references);
        if (!references || choice < 2) {
            retain();
            references++;
        } else if (choice < 3) {
            EXPECT_OK(cu.DevicePrimaryCtxReset(0));
        } else {
            EXPECT_OK(cu.DevicePrimaryCtxRelease(0));
            references--;
        }
        if (is_active()) {
            write_both_ends(is_registered);
        } else {
            EXPECT_EQ(word_load(range), value);
            EXPECT_EQ(word_load(range + RANGE - 4), value);
        }
        is_registered = is_active();
    }
}
