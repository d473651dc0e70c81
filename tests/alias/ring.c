/* An io_uring's workers are threads too, and its waits are interrupted like any other. */
#include "pairs.h"

#include <errno.h>
#include <linux/io_uring.h>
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
    for (int pair = 0; pair < 5; pair++)
        alias_pair(pages, RANGE);
    EXPECT(!word_load(&caller->done));

    EXPECT_EQ(write(ends[1], "x", 1), 1);
    caller_finish(caller, NULL);
    EXPECT_EQ(caller->result, 1);
    EXPECT_EQ(((struct io_uring_cqe *)(queues + layout.cq_off.cqes))->res, 1);
    EXPECT_EQ(pages[0], 'x');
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
