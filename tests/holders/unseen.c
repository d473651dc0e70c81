/* Holds that nothing shows: vmsplice leaves a buffer's pages in a pipe. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include "ranges.h"

#define SIZE MIB
#define SPLICED (16 * KIB)

/* Returns the pipe's reading end. The buffer is unregistered, and holds the pattern of seed 1. */
static int splice_from_alias(uint8_t *buffer)
{
    int ends[2];
    fixture_context();
    pattern_fill(buffer, SIZE, 1);
    register_aliased(buffer, SIZE);
    EXPECT_OK(pipe(ends));
    EXPECT_EQ(vmsplice(ends[1], &(struct iovec){buffer, SPLICED}, 1, 0), SPLICED);
    EXPECT_OK(cu.MemHostUnregister(buffer));
    return ends[0];
}

static void expect_first_bytes(int pipe)
{
    uint8_t bytes[SPLICED];
    EXPECT_EQ(read(pipe, bytes, SPLICED), SPLICED);
    EXPECT_PATTERN(bytes, SPLICED, 1);
}

TEST_ALONE(a_pipe_never_delivers_the_next_alias)
{
    int pipe = splice_from_alias(pages_map(SIZE));
    uint8_t *other = pages_map(SIZE);
    register_aliased(other, SIZE);
    expect_kernel_reaches(other, SIZE);
    expect_first_bytes(pipe);
}

TEST_ALONE(a_pipe_never_delivers_the_next_mirror)
{
    int pipe = splice_from_alias(pages_map(SIZE));
    uint8_t *other = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    fixture_register(other, SIZE, CU_MEMHOSTREGISTER_DEVICEMAP);
    expect_kernel_reaches(other, SIZE);
    expect_first_bytes(pipe);
}

TEST_ALONE(a_pipe_never_delivers_a_staged_copy)
{
    int pipe = splice_from_alias(pages_map(SIZE));
    uint8_t *other = pages_map(SIZE);
    CUstream stream = fixture_stream();
    fixture_register(other, SIZE, 0);
    EXPECT_OK(cu.MemcpyHtoDAsync(fixture_device_memory(SIZE), other, SIZE, stream));
    EXPECT_OK(cu.MemcpyDtoHAsync(other, fixture_device_memory(SIZE), SIZE, stream));
    EXPECT_OK(cu.StreamSynchronize(stream));
    expect_first_bytes(pipe);
}

/* Small blocks share their pages with the driver's next allocations, once they are freed. */
TEST_ALONE(a_pipe_never_delivers_the_drivers_next_allocation)
{
    void *neighbour, *next;
    fixture_context();
    EXPECT_OK(cu.MemHostAlloc(&neighbour, page_size(), 0));
    int pipe = splice_from_alias(pages_map(SIZE));
    for (int i = 0; i < 8; i++) {
        uint8_t *other = pages_map(SIZE);
        register_aliased(other, SIZE);
        EXPECT_OK(cu.MemHostUnregister(other));
        EXPECT_OK(cu.MemHostAlloc(&next, SIZE, 0));
        pattern_fill(next, SIZE, 2);
    }
    expect_first_bytes(pipe);
}
