/* malloc and its relatives keep their contracts, whichever kind of memory they return. */
#include <errno.h>
#include <pthread.h>
#include <unistd.h>

#include "heap.h"

enum {
    WAYS = 9,
    WIDE = 1 << 20,
};

static void *allocate_by(int way, size_t size, size_t *alignment)
{
    void *memory = NULL;
    *alignment = way < 4 ? 16 : way < 6 ? page_size() : WIDE;
    switch (way) {
    case 0:
        return heap.malloc(size);
    case 1:
        return heap.calloc(size / 4, 4);
    case 2:
        return heap.realloc(NULL, size);
    case 3:
        return heap.reallocarray(NULL, size / 4, 4);
    case 4:
        return heap.valloc(size);
    case 5:
        return heap.pvalloc(size);
    case 6:
        return heap.memalign(WIDE, size);
    case 7:
        return heap.aligned_alloc(WIDE, size);
    default:
        EXPECT_OK(heap.posix_memalign(&memory, WIDE, size));
        return memory;
    }
}

static void check_every_way(size_t size, bool pinned)
{
    for (int way = 0; way < WAYS; way++) {
        test_note("way %d, %zu bytes", way, size);
        size_t alignment;
        errno = EDOM;
        void *memory = allocate_by(way, size, &alignment);
        EXPECT_EQ(errno, EDOM);
        EXPECT(memory);
        EXPECT_EQ((uintptr_t)memory % alignment, 0);
        EXPECT_EQ(heap.born_pinned(memory, size), pinned);
        EXPECT_GE(heap.usable_size(memory), size);
        if (pinned)
            expect_same_address(memory, heap.usable_size(memory));

        errno = EDOM;
        heap.free(memory);
        EXPECT_EQ(errno, EDOM);
        EXPECT(!heap.born_pinned(memory, 1));
    }
}

TEST(listed_sizes_are_pinned_by_every_function)
{
    fixture_context();
    check_every_way(TINY, true);
    check_every_way(LOW, true);
    check_every_way(HIGH, true);
}

TEST(other_sizes_are_ordinary)
{
    fixture_context();
    check_every_way(UNLISTED, false);
    const size_t sizes[] = {1, TINY - 1, TINY + 1, LOW - 1, HIGH + 1, LISTED - 1, LISTED + 1};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        heap.free(ordinary_malloc(sizes[i], 1));
}

TEST(born_pinned_knows_the_bounds)
{
    fixture_context();
    uint8_t *memory = pinned_malloc(LOW, 1);
    EXPECT(heap.born_pinned(memory + 5, LOW - 5));
    EXPECT(!heap.born_pinned(memory + 5, LOW - 4));
    EXPECT(!heap.born_pinned(memory - 1, 2));
    EXPECT(!heap.born_pinned(memory + LOW, 1));
    EXPECT(!heap.born_pinned(memory + 5, SIZE_MAX));
    EXPECT(!heap.born_pinned(NULL, 1));
    heap.free(memory);
}

TEST(calloc_clears_a_reused_block)
{
    fixture_context();
    uint8_t *used = pinned_malloc(LOW, 1);
    heap.free(used);
    uint8_t *cleared = heap.calloc(1, LOW);
    EXPECT(cleared == used);
    EXPECT_BYTES(cleared, pages_map(LOW), LOW);
    heap.free(cleared);
}

TEST(realloc_keeps_the_contents_between_kinds)
{
    static const struct {
        size_t size;
        bool pinned;
    } steps[] = {{LOW, true},  {HIGH - 1, true}, {HIGH, true}, {UNLISTED, false}, {LISTED, true},
                 {TINY, true}, {LOW - 1, false}, {LOW, true},  {50, false}};

    fixture_context();
    size_t size = 1000;
    uint8_t *memory = ordinary_malloc(size, 0);
    for (uint32_t i = 0; i < COUNT_OF(steps); i++) {
        test_note("from %zu to %zu bytes", size, steps[i].size);
        memory = heap.realloc(memory, steps[i].size);
        EXPECT(memory);
        EXPECT_PATTERN(memory, size < steps[i].size ? size : steps[i].size, i);
        size = steps[i].size;
        EXPECT_EQ(heap.born_pinned(memory, size), steps[i].pinned);
        pattern_fill(memory, size, i + 1);
    }
    heap.free(memory);
}

TEST(realloc_to_nothing_frees)
{
    fixture_context();
    uint8_t *memory = pinned_malloc(TINY, 1);
    EXPECT(heap.realloc(memory, 0) == NULL);
    EXPECT(!heap.born_pinned(memory, 1));
}

#define EXPECT_NO_MEMORY(call) (errno = 0, EXPECT((call) == NULL), EXPECT_EQ(errno, ENOMEM))

TEST(bad_arguments_fail_and_lose_nothing)
{
    fixture_context();
    uint8_t *memory = pinned_malloc(LOW, 7);
    size_t wraps_to_listed = SIZE_MAX / 2 + 1 + LOW / 2;
    EXPECT_NO_MEMORY(heap.calloc(wraps_to_listed, 2));
    EXPECT_NO_MEMORY(heap.reallocarray(memory, wraps_to_listed, 2));
    EXPECT_NO_MEMORY(heap.realloc(memory, SIZE_MAX - 1));
    EXPECT_NO_MEMORY(heap.pvalloc(SIZE_MAX));

    void *untouched = &heap;
    EXPECT_EQ(heap.posix_memalign(&untouched, 24, LOW), EINVAL);
    EXPECT_EQ(heap.posix_memalign(&untouched, 2, LOW), EINVAL);
    EXPECT_EQ(heap.posix_memalign(&untouched, 0, LOW), EINVAL);
    EXPECT(untouched == &heap);
    EXPECT_EQ(heap.usable_size(NULL), 0);
    heap.free(NULL);

    EXPECT_PATTERN(memory, LOW, 7);
    heap.free(memory);
}

static void *churn(void *seed)
{
    uint64_t state = (uintptr_t)seed;
    for (int i = 0; i < 40; i++) {
        uint32_t pattern = (uint32_t)random_next(&state);
        size_t size = LOW + random_below(&state, 24) * 8 * KIB;
        uint8_t *memory = pinned_malloc(size, pattern);
        heap.free(heap.valloc(1000));
        memory = heap.realloc(memory, LOW);
        EXPECT_PATTERN(memory, LOW, pattern);
        heap.free(memory);
    }
    return NULL;
}

TEST(threads_allocate_at_once)
{
    fixture_context();
    pthread_t threads[4];
    for (uintptr_t i = 0; i < COUNT_OF(threads); i++)
        EXPECT_OK(pthread_create(&threads[i], NULL, churn, (void *)i));
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        EXPECT_OK(pthread_join(threads[i], NULL));
}

TEST_ALONE(a_failing_driver_call_gives_ordinary_memory)
{
    fixture_context();
    for (long nth = 1;; nth++) {
        test_note("call %ld fails", nth);
        sim_fail("*", nth, CUDA_ERROR_OUT_OF_MEMORY);
        errno = EDOM;
        uint8_t *memory = heap.malloc(LOW);
        EXPECT_EQ(errno, EDOM);
        EXPECT(memory);
        pattern_fill(memory, LOW, 1);
        if (!sim_failed()) {
            EXPECT(heap.born_pinned(memory, LOW));
            EXPECT_GE(nth, 3);
            heap.free(memory);
            return;
        }
        EXPECT(!heap.born_pinned(memory, LOW));
        EXPECT_EQ(sim_count("pinned_blocks"), 0);
        heap.free(memory);
    }
}

TEST_ALONE(spare_blocks_make_way_when_pinned_memory_runs_out)
{
    fixture_context();
    sim_require();
    heap.free(pinned_malloc(LOW, 1));
    sim_fail("cuMemHostAlloc", 1, CUDA_ERROR_OUT_OF_MEMORY);
    uint8_t *memory = pinned_malloc(HIGH, 2);
    EXPECT(sim_failed());
    EXPECT_EQ(sim_count("pinned_blocks"), 1);
    heap.free(memory);
}

TEST_ALONE(freed_memory_goes_back_to_the_driver)
{
    fixture_context();
    sim_require();
    void *blocks[4];
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        blocks[i] = heap.malloc(LARGE);
    EXPECT_EQ(sim_count("pinned_blocks"), COUNT_OF(blocks));
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        heap.free(blocks[i]);
    while (sim_count("pinned_blocks") > 1)
        usleep(1000);
}
