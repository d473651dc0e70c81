/* How nano and tx2 treat mappings, by each way in which a program can make the call. */
#include <dlfcn.h>
#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "boards.h"

#define HALF (2 * MIB)
#define SIZE (2 * HALF)
#define MOVE (MREMAP_MAYMOVE | MREMAP_FIXED)

typedef void *mremap_fn(void *from, size_t old_size, size_t size, int flags, ...);

enum way {
    BY_NAME,
    BY_LOOKUP,
    BY_NUMBER,
    WAYS
};

/* 0, or the error. */
static int move(enum way way, void *from, size_t size, void *to)
{
    mremap_fn *found = (mremap_fn *)dlsym(RTLD_DEFAULT, "mremap");
    void *moved = way == BY_NAME     ? mremap(from, size, size, MOVE, to)
                  : way == BY_LOOKUP ? found(from, size, size, MOVE, to)
                                     : (void *)syscall(SYS_mremap, from, size, size, MOVE, to);
    return moved == MAP_FAILED ? errno : 0;
}

static uint8_t *ordinary_pages(void)
{
    uint8_t *pages = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT(pages != MAP_FAILED);
    return pages;
}

/* A second mapping of a new block. */
static uint8_t *pinned_pages(int *descriptor)
{
    void *block;
    require_tegra_memory();
    require_real_kernel();
    fixture_context();
    EXPECT_OK(cu.MemHostAlloc(&block, SIZE, 0));
    pattern_fill(block, SIZE, 1);
    *descriptor = descriptor_of(block);
    uint8_t *pages = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, *descriptor, 0);
    EXPECT(pages != MAP_FAILED);
    return pages;
}

static void expect_two_pieces(enum way way, uint8_t *pages)
{
    uint8_t *target = ordinary_pages();
    EXPECT_EQ(move(way, pages, SIZE, target), EFAULT);
    EXPECT(!is_mapped(target) && !is_mapped(target + SIZE - 1));
    EXPECT_PATTERN(pages, SIZE, 1);
}

TEST_ALONE(mapping_moved_whole_can_move_again)
{
    int descriptor;
    uint8_t *pages = pinned_pages(&descriptor);
    for (enum way way = 0; way < WAYS; way++) {
        uint8_t *target = ordinary_pages();
        EXPECT_OK(move(way, pages, SIZE, target));
        pages = target;
    }
    EXPECT_PATTERN(pages, SIZE, 1);
}

TEST_ALONE(mapping_moved_in_halves_stays_split)
{
    for (enum way way = 0; way < WAYS; way++) {
        int descriptor;
        uint8_t *pages = pinned_pages(&descriptor), *target = ordinary_pages();
        EXPECT_OK(move(way, pages, HALF, target));
        EXPECT_OK(move(way, pages + HALF, HALF, target + HALF));
        expect_two_pieces(way, target);
    }
}

TEST_ALONE(mapping_stays_split_when_its_protection_is_restored)
{
    int descriptor;
    uint8_t *pages = pinned_pages(&descriptor);
    EXPECT_OK(mprotect(pages, HALF, PROT_READ));
    EXPECT_OK(mprotect(pages, SIZE, PROT_READ | PROT_WRITE));
    expect_two_pieces(BY_NAME, pages);
}

TEST_ALONE(mapping_stays_split_when_its_advice_is_restored)
{
    int descriptor;
    uint8_t *pages = pinned_pages(&descriptor);
    EXPECT_OK(madvise(pages + HALF, HALF, MADV_RANDOM));
    EXPECT_OK(syscall(SYS_madvise, pages, SIZE, MADV_NORMAL));
    expect_two_pieces(BY_NAME, pages);
}

TEST_ALONE(mappings_made_side_by_side_do_not_join)
{
    int descriptor;
    uint8_t *pages = pinned_pages(&descriptor);
    EXPECT_EQ(
        mmap(pages + HALF, HALF, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, descriptor, HALF),
        pages + HALF);
    expect_two_pieces(BY_NAME, pages);
}

TEST_ALONE(mapping_neither_grows_nor_reaches_a_child)
{
    int descriptor;
    uint8_t *pages = pinned_pages(&descriptor);
    EXPECT(mremap(pages, HALF, SIZE, MREMAP_MAYMOVE) == MAP_FAILED && errno == EFAULT);
    EXPECT(!is_mapped_in_child(pages));
}

TEST_ALONE(mapping_is_destroyed_by_a_refused_move_but_not_by_a_malformed_one)
{
    require_tegra_memory();
    require_real_kernel();
    fixture_context();
    for (enum way way = 0; way < WAYS; way++) {
        uint8_t *pages = ordinary_pages(), *target = ordinary_pages();
        EXPECT_EQ(move(way, pages + 1, HALF, target), EINVAL);
        EXPECT_EQ(move(way, target + page_size(), HALF, target), EINVAL);
        EXPECT(is_mapped(target));
        EXPECT_OK(mprotect(pages, HALF, PROT_READ));
        EXPECT_EQ(move(way, pages, SIZE, target), EFAULT);
        EXPECT(!is_mapped(target));
    }
}
