/* An io_uring's workers are threads too, and its waits are interrupted like any other. */
#include "pairs.h"

#include <errno.h>
#include <glob.h>
#include <linux/io_uring.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static struct io_uring_params layout;
static uint8_t *queues;
static int ring;

static void *map_part(off_t part)
{
    void *pages = mmap(NULL, page_size(), PROT_READ | PROT_WRITE, MAP_SHARED, ring, part);

    EXPECT(pages != MAP_FAILED);
    return pages;
}

static void open_ring(void)
{
    if ((ring = (int)syscall(__NR_io_uring_setup, 1, &layout)) < 0)
        test_skip("this system has no io_uring");
    queues = map_part(IORING_OFF_SQ_RING);
}

static long submit_and_wait(void)
{
    return syscall(__NR_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0);
}

/* Up to Linux 5.15 the worker sleeps in the read. Later ones wait until the pipe has data. */
static bool a_thread_sleeps_in_the_pipe(void)
{
    glob_t threads;
    bool sleeps = false;

    EXPECT_OK(glob("/proc/self/task/*/wchan", 0, NULL, &threads));
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        char place[64];
        FILE *file = fopen(threads.gl_pathv[i], "re");
        if (!file)
            continue;
        sleeps |= fgets(place, sizeof place, file) && strstr(place, "pipe_read");
        fclose(file);
    }
    globfree(&threads);
    return sleeps;
}

TEST_ALONE(a_workers_read_into_the_range_arrives_and_is_waited_for)
{
    uint8_t *pages = pages_map(RANGE);
    int ends[2];

    open_ring();
    EXPECT_OK(pipe(ends));
    *(struct io_uring_sqe *)map_part(IORING_OFF_SQES) =
        (struct io_uring_sqe){.opcode = IORING_OP_READ,
                              .flags = IOSQE_ASYNC,
                              .fd = ends[0],
                              .addr = (uintptr_t)pages,
                              .len = 1};
    word_store(queues + layout.sq_off.tail, 1);
    struct caller *caller = caller_start(submit_and_wait);
    sleep_ns(100 * MILLISECOND);
    bool can_be_paused = !a_thread_sleeps_in_the_pipe();
    for (int pair = 0; pair < 5; pair++) {
        EXPECT_OK(cu.MemHostRegister(pages, RANGE, CU_MEMHOSTREGISTER_DEVICEMAP));
        EXPECT_EQ(is_aliased(pages), can_be_paused);
        unalias_range(pages, RANGE);
    }
    EXPECT(!word_load(&caller->done));

    EXPECT_EQ(write(ends[1], "x", 1), 1);
    caller_finish(caller, NULL);
    EXPECT_EQ(caller->result, 1);
    EXPECT_EQ(((struct io_uring_cqe *)(queues + layout.cq_off.cqes))->res, 1);
    EXPECT_EQ(pages[0], 'x');
    alias_pair(pages, RANGE);
}

#ifdef IORING_ENTER_EXT_ARG
static long wait_a_while(void)
{
    struct timespec time = {.tv_nsec = 100 * MILLISECOND};
    struct io_uring_getevents_arg wait = {.ts = (uintptr_t)&time};

    return syscall(__NR_io_uring_enter, ring, 0, 1, IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG,
                   &wait, sizeof wait);
}

TEST_ALONE(a_wait_for_a_ring_times_out)
{
    open_ring();
    if (!(layout.features & IORING_FEAT_EXT_ARG))
        test_skip("this kernel's rings have no timed wait");
    struct caller *caller = caller_start(wait_a_while);
    caller_finish(caller, pages_map(RANGE));
    EXPECT(caller->result == -1 && caller->error == ETIME);
    EXPECT_GE(caller->took, 100 * MILLISECOND);
}
#endif
