/*
 * What the background sweep costs. These cases count wake-ups and CPU time, which a busy machine
 * can only lower.
 */
#include "os/basics.h"
#include "process.h"
#include "work.h"

#include <stdio.h>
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

static uint64_t cpu_time_of_others(void)
{
    return nanoseconds_on(CLOCK_PROCESS_CPUTIME_ID) - nanoseconds_on(CLOCK_THREAD_CPUTIME_ID);
}

/*
 * A kernel writes every byte of a mirror, and another stream stays busy, so only the sweep can
 * bring them. Returns the thousandths of a core that the other threads take meanwhile.
 */
static uint64_t share_of_sweeping(size_t size)
{
    struct buffer buffer = {.host = pages_map_shared(size), .size = size};
    CUstream stream = fixture_stream();
    uint32_t first = work_next_value(), *written = work_pinned_word();
    /* Early, since a host function begins with a pull. */
    struct gate *gate = gate_close(fixture_stream());
    buffer_register(&buffer, CU_MEMHOSTREGISTER_DEVICEMAP);
    work_ramp(&buffer, stream, first);
    EXPECT_OK(cu.MemsetD32Async(client_address(written), 1, 1, stream));
    EXPECT(word_await(written, 1));

    uint64_t start = now_ns(), before = cpu_time_of_others();
    do
        sleep_ns(6 * WINDOW);
    while (ramp_errors(buffer.host, size, first) && now_ns() - start < PATIENCE);
    uint64_t share = 1000 * (cpu_time_of_others() - before) / (now_ns() - start);

    EXPECT_EQ(ramp_errors(buffer.host, size, first), 0);
    gate_open(gate);
    buffer_unregister(&buffer);
    return share;
}

/* A small mirror shows what waking costs on this machine. A quarter more allows for its noise. */
TEST(a_large_mirror_is_pulled_with_a_sixteenth_of_a_core)
{
    fixture_kernels();
    uint64_t waking = share_of_sweeping(page_size()), sweeping = share_of_sweeping(8 * MIB);
    printf("# thousandths of a core: %d to wake, %d in all\n", (int)waking, (int)sweeping);
    EXPECT_LE(sweeping, waking + 1250 / 16);
}
