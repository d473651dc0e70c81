/* Unregistering leaves in place only the pages that the kernel holds. */
#include "../holders/holder.h"
#include "buffer.h"
#include "pairs.h"

#define AROUND (3 * MIB)

TEST_ALONE(the_pages_around_held_ones_are_ordinary_at_once)
{
    struct buffer buffer = {.size = AROUND + HELD_SIZE + AROUND};
    uint8_t *held = (buffer.host = pages_map(buffer.size)) + AROUND;

    pattern_fill(buffer.host, buffer.size, 2);
    alias_range(buffer.host, buffer.size);
    holder_open();
    holder_start(held);
    EXPECT_OK(cu.MemHostUnregister(buffer.host));
    EXPECT_PATTERN(buffer.host, buffer.size, 2);
    EXPECT(is_aliased(held) && is_aliased(held + HELD_SIZE - 1));
    expect_ordinary(buffer.host, AROUND, "rw-p");
    expect_ordinary(held + HELD_SIZE, AROUND, "rw-p");

    buffer_register(&buffer, CU_MEMHOSTREGISTER_DEVICEMAP);
    buffer_fill_by_gpu(&buffer, 3);
    EXPECT_PATTERN(buffer.host, buffer.size, 3);
    buffer_unregister(&buffer);
    EXPECT_EQ(holder_finish(), HELD_SIZE);
    EXPECT_PATTERN(held, HELD_SIZE, 1);

    holder_close();
    while (is_aliased(held) || is_aliased(held + HELD_SIZE - 1))
        sleep_ns(MILLISECOND);
    EXPECT_PATTERN(held, HELD_SIZE, 1);
    EXPECT_EQ(vma_at(buffer.host).end, (uintptr_t)buffer.host + buffer.size);
}
