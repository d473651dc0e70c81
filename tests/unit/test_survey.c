#include "unit.h"

#include "shim/alias/alias_survey.h"

enum {
    SIZE = 0x100000,
    OFFSET = 0x10000,
    UNMAPPED = 0x10000000,
    NEIGHBOUR = 0x20000000,
    ELSEWHERE = 0x30000000
};

/* As Linux 4.9 shows any dma-buf, which no model on a later kernel can. */
static struct vma dma_buf_at(uintptr_t start)
{
    return (struct vma){.start = start,
                        .end = start + SIZE,
                        .offset = OFFSET,
                        .inode = 7,
                        .shared = true,
                        .name = "anon_inode:dmabuf"};
}

static struct alias alias_at(uintptr_t start)
{
    return (struct alias){.start = start,
                          .pinned = start + 8 * SIZE,
                          .size = SIZE,
                          .identity = dma_buf_at(start),
                          .file_offset = OFFSET};
}

/* A stray keeps the block from ever being used again. */
START_TEST(another_alias_with_the_same_inode_is_no_stray)
{
    struct alias unmapped = alias_at(UNMAPPED);
    struct alias neighbour = alias_at(NEIGHBOUR);
    struct vma in_place = dma_buf_at(NEIGHBOUR);
    struct vma moved = dma_buf_at(ELSEWHERE);
    struct link *all = NULL;

    link_insert(&all, &unmapped.link);
    link_insert(&all, &neighbour.link);
    ck_assert(!alias_is_stray(&unmapped, &in_place, all));
    ck_assert(alias_is_stray(&unmapped, &moved, all));
}
END_TEST

void add_survey_tests(TCase *tests)
{
    tcase_add_test(tests, another_alias_with_the_same_inode_is_no_stray);
}
