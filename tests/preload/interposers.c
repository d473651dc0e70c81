/* Runs with one build of fake/interposer.c preloaded before the shim and one after it. */
#include "fakes.h"

#include <stdlib.h>

TEST_ALONE(rtld_next_walks_past_the_shim)
{
    EXPECT(shim_is_loaded());
    EXPECT_EQ(((int (*)(void))symbol(RTLD_DEFAULT, "interposer_chain"))(), 21);
}

TEST_ALONE(each_wrapper_of_a_driver_call_runs_once)
{
    void *driver = fake_open(FIRST_DRIVER, RTLD_GLOBAL);
    uint8_t *bytes = pages_map(MIB);
    EXPECT_OK(CALL(driver, MemHostRegister, "_v2")(bytes, MIB, 0));
    EXPECT_OK(CALL(RTLD_DEFAULT, MemcpyHtoD, "_v2")(0x1000, "", 1));
    EXPECT_EQ(*(int *)symbol(RTLD_DEFAULT, "interposer_uploads_1"), 1);
    EXPECT_EQ(*(int *)symbol(RTLD_DEFAULT, "interposer_uploads_2"), 1);
}

TEST_ALONE(an_allocator_may_call_dlsym)
{
    if (SANITIZED)
        test_skip("the sanitizer's allocator comes first");
    void *volatile block = malloc(100);
    free(block);
    EXPECT_EQ(*(int *)symbol(RTLD_DEFAULT, "interposer_allocations_in_dlsym"), 0);
}
