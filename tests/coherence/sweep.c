/*
 * What the background sweep costs. These cases count wake-ups and CPU time, which a busy machine
 * can only lower.
 */
#include "os/basics.h"
#include "process.h"
#include "work.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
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

TEST_ALONE(the_sweep_rests_after_a_kernels_fault)
{
    struct buffer buffer = {.host = pages_map_shared(page_size()), .size = page_size()};

    fixture_kernels();
    sim_require();
    buffer_register(&buffer, CU_MEMHOSTREGISTER_DEVICEMAP);
    EXPECT_OK(kernel_launch(fixture_kernels()->fill_u32, NULL, 8, 1, 0, 0));
    EXPECT_NE(cu.CtxSynchronize(), CUDA_SUCCESS);
    expect_quiet_soon();
}

TEST(the_sweep_rests_beside_a_write_that_it_cannot_deliver)
{
    struct buffer buffer = {.host = pages_map(page_size()), .size = page_size()};

    fixture_kernels();
    buffer_register(&buffer, CU_MEMHOSTREGISTER_DEVICEMAP);
    EXPECT_OK(mprotect(buffer.host, buffer.size, PROT_READ));
    work_ramp(&buffer, NULL, 1);
    expect_quiet_soon();
    EXPECT_OK(mprotect(buffer.host, buffer.size, PROT_READ | PROT_WRITE));
    EXPECT_OK(cu.CtxSynchronize());
    EXPECT_EQ(ramp_errors(buffer.host, buffer.size, 1), 0);
}

static void add_wake_ups(int thread, void *sum)
{
    char path[64], line[128];

    snprintf(path, sizeof path, "/proc/self/task/%d/status", thread);

    FILE *file = fopen(path, "r");
    for (bool ours = false; file && fgets(line, sizeof line, file);) {
        ours |= !strncmp(line, "Name:\tpinshim-", 14);
        if (ours && !strncmp(line, "voluntary_ctxt_switches:", 24))
            *(long *)sum += strtol(line + 24, NULL, 10);
    }
    if (file)
        fclose(file);
}

static long wake_ups_of_the_shim(void)
{
    DIR *threads = opendir("/proc/self/task");
    long sum = 0;

    for (const struct dirent *entry; threads && (entry = readdir(threads));)
        add_wake_ups((int)strtol(entry->d_name, NULL, 10), &sum);
    EXPECT(threads && !closedir(threads));
    return sum;
}

TEST(a_loop_at_30_hz_wakes_the_shims_threads_at_most_200_times_a_second)
{
    struct buffer buffer = {.host = pages_map_shared(page_size()), .size = page_size()};

    fixture_kernels();
    buffer_register(&buffer, CU_MEMHOSTREGISTER_DEVICEMAP);
    for (uint64_t busy = 0; busy <= 20; busy += 10) {
        long before = wake_ups_of_the_shim();
        uint64_t start = now_ns();
        for (uint32_t frame = 0; frame < 15; frame++) {
            work_ramp(&buffer, NULL, frame);
            EXPECT_OK(kernel_launch(fixture_kernels()->count_u32, NULL, buffer.device, 1, 2,
                                    busy * MILLISECOND / 2));
            EXPECT_OK(cu.CtxSynchronize());
            sleep_ns((33 - busy) * MILLISECOND);
        }
        test_note("%d ms of work in each frame", (int)busy);
        EXPECT_LE((wake_ups_of_the_shim() - before) * 1000 * MILLISECOND / (now_ns() - start), 200);
    }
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
