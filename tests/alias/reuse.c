/* Pages that were aliased may be held by the kernel unseen, so they never back another buffer. */
#include "pairs.h"

#include <fcntl.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#define SPLICED (16 * KIB)

/* A driver shares the pages of small blocks, and these are more than the shim keeps. */
static void splice_among_others(size_t slabs)
{
    uint8_t *first = pages_map(RANGE), received[SPLICED];
    void *drivers;
    int ends[2];

    fixture_context();
    EXPECT_OK(cu.MemHostAlloc(&drivers, page_size(), 0));
    for (size_t i = 0; i < slabs; i++)
        fixture_register(pages_map(6 * MIB) + 3 * MIB, 64, CU_MEMHOSTREGISTER_DEVICEMAP);
    pattern_fill(first, RANGE, 1);
    alias_range(first, RANGE);
    EXPECT_OK(pipe(ends));
    EXPECT_EQ(vmsplice(ends[1], &(struct iovec){first, SPLICED}, 1, 0), SPLICED);
    unalias_range(first, RANGE);

    for (int i = 0; i < 40; i++) {
        uint8_t *other = pages_map(RANGE);
        EXPECT_OK(cu.MemHostRegister(other, RANGE, CU_MEMHOSTREGISTER_DEVICEMAP));
        EXPECT_OK(cu.MemHostUnregister(other));
    }
    for (int i = 0; i < 8; i++) {
        EXPECT_OK(cu.MemHostAlloc(&drivers, RANGE, 0));
        memset(drivers, 0, RANGE);
    }
    EXPECT_EQ(read(ends[0], received, SPLICED), SPLICED);
    EXPECT_PATTERN(received, SPLICED, 1);
}

TEST_ALONE(a_pipe_delivers_a_small_buffers_bytes_after_many_others)
{
    splice_among_others(0);
}

TEST_ALONE(also_when_no_slab_is_left)
{
    splice_among_others(60);
}

TEST_ALONE(a_ring_of_small_buffers_needs_no_more_blocks_after_its_first_turn)
{
    uint8_t *ring = pages_map(4 * RANGE);
    long long allocations = 0;

    fixture_context();
    for (int turn = 0; turn < 6; turn++) {
        for (size_t i = 0; i < 4; i++)
            alias_pair(ring + i * RANGE, RANGE);
        if (!turn)
            allocations = sim_count("cuMemHostAlloc");
    }
    EXPECT_EQ(sim_count("cuMemHostAlloc"), allocations);
}
