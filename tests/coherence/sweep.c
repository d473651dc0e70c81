/*
 * What the background sweep costs. These cases count wake-ups and CPU time, which a busy machine
 * can only lower.
 */
#include "process.h"
#include "work.h"

#include <sys/resource.h>
#include <time.h>

#define WINDOW (150 * MILLISECOND)

/* A sweep that keeps within 10 ms wakes 15 times in a window. Drivers and sanitizers have threads
 * that wake about once. */
enum {
    QUIET_WAKE_UPS = 6
};

static long wake_ups_in_a_window(void)
{
    struct rusage before, after;
    getrusage(RUSAGE_SELF, &before);
    sleep_ns(WINDOW);
    getrusage(RUSAGE_SELF, &after);
    return after.ru_nvcsw - before.ru_nvcsw;
}

static void expect_quiet_soon(void)
{
    long wake_ups = wake_ups_in_a_window();
    for (int window = 0; window < 10 && wake_ups > QUIET_WAKE_UPS; window++)
        wake_ups = wake_ups_in_a_window();
    EXPECT_LE(wake_ups, QUIET_WAKE_UPS);
}

static void check_rest(struct buffer *buffer)
{
    CUstream stream = fixture_stream();
    test_note("before any work");
    expect_quiet_soon();

    test_note("after a stream was synchronized");
    work_ramp(buffer, stream, 1);
    EXPECT_OK(cu.StreamSynchronize(stream));
    expect_quiet_soon();

    test_note("after work that nobody waited for");
    work_delay(stream);
    work_ramp(buffer, stream, 2);
    EXPECT(word_await(buffer->host, 2));
    expect_quiet_soon();
}

TEST(the_sweep_rests_while_no_work_is_outstanding)
{
    for_each_registered(SHAPE_SMALL, CU_MEMHOSTREGISTER_DEVICEMAP, check_rest);
}

static uint64_t cpu_time_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
    return (uint64_t)time.tv_sec * 1000 * MILLISECOND + (uint64_t)time.tv_nsec;
}

/* Twice the promised share, since a window may begin and end with a sweep. */
TEST(a_large_mirror_is_swept_with_a_small_share_of_a_core)
{
    fixture_kernels();
    struct buffer buffer = {.host = pages_map_shared(16 * MIB), .size = 16 * MIB};
    CUstream stream = fixture_stream();
    buffer_register(&buffer, CU_MEMHOSTREGISTER_DEVICEMAP);
    struct gate *gate = gate_close(stream);

    /* A launch goes over the mirror once, so its cost says how long a fair window is. */
    uint64_t spent = cpu_time_ns();
    EXPECT_OK(cu.MemsetD32Async(buffer.device, 1, 1, stream));
    uint64_t start = now_ns(), window = 4 * WINDOW + 40 * (cpu_time_ns() - spent);
    spent = cpu_time_ns();
    sleep_ns(window);
    EXPECT_LE(cpu_time_ns() - spent, (now_ns() - start) / 5);

    gate_open(gate);
    EXPECT(word_await(buffer.host, 1));
}
