/* Holders that tell no address. The guest has no RDMA device, only a node with such a name. */
#include <fcntl.h>
#include <linux/io_uring.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "ranges.h"

#define SIZE (256 * KIB)

static void expect_mirrored(uint8_t *buffer, const char *reason)
{
    fixture_context();
    const char *log = register_logged(buffer, SIZE);
    EXPECT_TEXT(log, reason);
    EXPECT_NO_TEXT(log, ALIASED);
    expect_kernel_reaches(buffer, SIZE);
}

static int open_ring(void)
{
    int ring = (int)syscall(__NR_io_uring_setup, 1, &(struct io_uring_params){0});
    if (ring < 0)
        test_skip("this system has no io_uring");
    return ring;
}

TEST_ALONE(an_open_rdma_device)
{
    EXPECT_GE(open("/dev/infiniband/uverbs0", O_RDWR), 0);
    expect_mirrored(pages_map(SIZE), "RDMA");
}

/* A ring that lives on in a mapping counts its pages as RDMA does, and shows nothing else. */
TEST_ALONE(pinned_pages_with_no_descriptor)
{
    uint8_t *buffer = pages_map(SIZE);
    int ring = open_ring();
    EXPECT(mmap(NULL, 1, PROT_READ, MAP_SHARED, ring, IORING_OFF_SQ_RING) != MAP_FAILED);
    EXPECT_OK(syscall(__NR_io_uring_register, ring, IORING_REGISTER_BUFFERS,
                      &(struct iovec){buffer, SIZE}, 1));
    close(ring);
    expect_mirrored(buffer, "VmPin");
}

TEST_ALONE(a_ring_counts_only_beside_a_direct_file)
{
    int file = disk_file(SIZE);
    open_ring();
    fixture_context();
    register_aliased(pages_map(SIZE), SIZE);
    EXPECT_OK(fcntl(file, F_SETFL, O_DIRECT));
    expect_mirrored(pages_map(SIZE), "O_DIRECT");
}
