/* Cases that end in every way, for test_tally.py to count. */
#include "support/support.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

TEST(passes)
{
    EXPECT_EQ(1 + 1, 2);
}

TEST(fails)
{
    EXPECT_EQ(1 + 1, 3);
}

TEST(skips)
{
    test_skip("a reason");
}

TEST(exits_early)
{
    exit(0);
}

TEST_ALONE(is_killed)
{
    raise(SIGKILL);
}

static void exit_badly(void)
{
    _exit(1);
}

TEST_ALONE(fails_at_exit)
{
    EXPECT_OK(atexit(exit_badly));
}

TEST_ALONE(injects_a_fault_that_hits)
{
    fixture_context();
    sim_fail("cuCtxSynchronize", 1, CUDA_ERROR_UNKNOWN);
    EXPECT_EQ(cu.CtxSynchronize(), CUDA_ERROR_UNKNOWN);
}

TEST_ALONE(injects_a_fault_that_misses)
{
    fixture_context();
    sim_fail("cuCtxSynchronize", 2, CUDA_ERROR_UNKNOWN);
    EXPECT_OK(cu.CtxSynchronize());
}
