/* A buffer that malloc has given a mapping of its own is aliased whole, and no other is. */
#include "pairs.h"
#include "task_count.h"
#include "work.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define SIZE (2 * RANGE + 1000)

static void prepare(void)
{
    if (SANITIZED)
        test_skip("the sanitizer has replaced malloc");
    require_ptrace();
    fixture_kernels();
    /* Otherwise glibc raises it at the first free. */
    EXPECT(mallopt(M_MMAP_THRESHOLD, 128 * KIB));
}

static struct buffer registered(uint8_t *host, size_t size)
{
    struct buffer buffer = {.host = host, .size = size};

    EXPECT(host);
    pattern_fill(host, size, 1);
    buffer_register(&buffer, CU_MEMHOSTREGISTER_DEVICEMAP);
    return buffer;
}

static struct buffer registered_whole(uint8_t *host, size_t size)
{
    struct buffer buffer = registered(host, size);

    EXPECT(is_aliased(host) && is_aliased(host + size - 1));
    return buffer;
}

static void expect_coherent(const struct buffer *buffer, uint32_t seed)
{
    pattern_fill(buffer->host, buffer->size, seed);
    buffer_expect_on_gpu(buffer, seed);
    buffer_fill_by_gpu(buffer, seed + 1);
    EXPECT_PATTERN(buffer->host, buffer->size, seed + 1);
}

TEST_ALONE(all_of_it_is_there_when_a_pinned_flag_shows)
{
    prepare();
    uint32_t *flag = work_pinned_word();
    work_delay(NULL);
    EXPECT_OK(cu.CtxSynchronize());
    int threads = task_count(NULL);
    uint8_t *host = malloc(SIZE);
    /* NumPy splits its mapping so. A kernel without huge pages refuses. */
    madvise(host + (-(uintptr_t)host & (page_size() - 1)), SIZE - page_size(), MADV_HUGEPAGE);
    struct buffer buffer = registered(host, SIZE);

    for (uint32_t round = 1; round <= 20; round++) {
        work_ramp(&buffer, NULL, round);
        EXPECT_OK(kernel_launch(fixture_kernels()->add_u32, NULL, (uintptr_t)flag, (uintptr_t)flag,
                                1, 1));
        EXPECT(word_await(flag, round));
        EXPECT_EQ(ramp_errors(buffer.host, SIZE, round), 0);
    }
    EXPECT_EQ(task_count(NULL), threads);
}

TEST_ALONE(any_alignment_and_any_remainder)
{
    const size_t alignments[] = {16, 32, 64, 4096, 64 * KIB, 2 * MIB};
    const size_t remainders[] = {0, 4, 2000, 4000, 4076, 4080, 4092};

    prepare();
    for (size_t i = 0; i < COUNT_OF(alignments) * COUNT_OF(remainders); i++) {
        size_t alignment = alignments[i / COUNT_OF(remainders)];
        size_t size = MIB + remainders[i % COUNT_OF(remainders)];
        void *host = NULL;

        test_note("%zu bytes, aligned to %zu", size, alignment);
        EXPECT(mallopt(M_PERTURB, i % 2 ? 77 : 0));
        EXPECT_OK(posix_memalign(&host, alignment, size));
        struct buffer buffer = registered_whole(host, size);
        work_ramp(&buffer, NULL, (uint32_t)i);
        EXPECT_OK(cu.CtxSynchronize());
        buffer_unregister(&buffer);
        EXPECT_EQ(ramp_errors(host, size, (uint32_t)i), 0);
        EXPECT(!is_aliased(host) && !is_aliased(buffer.host + size - 1));
        free(host);
    }
}

TEST_ALONE(zeros_before_it_may_be_a_lock)
{
    prepare();
    uint8_t *host = calloc(1, SIZE + 48);
    struct buffer buffer = registered(host + 48, SIZE);
    EXPECT(!is_aliased(host));
    expect_coherent(&buffer, 2);
}

static void grow_and_free(void *host)
{
    uint8_t *grown = realloc(host, 16 * SIZE);

    EXPECT(grown && !is_aliased(grown) && !is_aliased(grown + 16 * SIZE - 1));
    EXPECT_PATTERN(grown, SIZE, 1);
    memset(grown, 0, 16 * SIZE);
    free(grown);
}

TEST_ALONE(fork_realloc_and_free_work_while_it_is_registered)
{
    prepare();
    struct buffer grown = registered_whole(malloc(SIZE), SIZE);
    struct buffer shrunk = registered_whole(malloc(SIZE), SIZE);
    struct buffer freed = registered_whole(malloc(SIZE), SIZE);

    EXPECT_OK(child_finish(child_start(grow_and_free, grown.host)));
    EXPECT_PATTERN(grown.host, SIZE, 1);
    grow_and_free(grown.host);
    uint8_t *half = realloc(shrunk.host, SIZE / 2);
    free(freed.host);

    uint8_t *later = malloc(SIZE);
    pattern_fill(later, SIZE, 3);
    work_ramp(&freed, NULL, 4);
    work_ramp(&grown, NULL, 4);
    EXPECT_OK(cu.CtxSynchronize());
    EXPECT_OK(child_finish(child_start(do_nothing, NULL)));
    buffer_unregister(&grown);
    buffer_unregister(&shrunk);
    buffer_unregister(&freed);
    EXPECT_PATTERN(later, SIZE, 3);
    EXPECT_PATTERN(half, SIZE / 2, 1);
    EXPECT(!is_aliased(half));
    free(half);
    free(later);
}

/* As std::make_shared puts its counts before an array. A Nano's pinned memory takes no atomics. */
TEST_ALONE(a_page_with_other_data_is_left_alone)
{
    prepare();
    uint8_t *host = malloc(SIZE + 32);
    host[8] = host[SIZE + 24] = 1;
    struct buffer buffer = registered(host + 16, SIZE);
    EXPECT(!is_aliased(host) && !is_aliased(host + SIZE + 24));
    expect_coherent(&buffer, 5);
}

TEST_ALONE(a_seam_between_slices_is_left_alone)
{
    prepare();
    uint8_t *host = calloc(2, SIZE);
    struct buffer first = registered(host, SIZE);
    EXPECT(!is_aliased(host + SIZE));
    struct buffer second = registered(host + SIZE, SIZE);
    expect_coherent(&first, 6);
    expect_coherent(&second, 8);
}

TEST_ALONE(a_small_range_may_share_its_last_page)
{
    prepare();
    for (int order = 0; order < 4; order++) {
        uint8_t *host = calloc(1, SIZE + 128);
        struct buffer both[] = {{.host = host, .size = SIZE},
                                {.host = host + SIZE + 64, .size = 64}};
        struct buffer *first_in = &both[order % 2], *last_in = &both[!(order % 2)];
        struct buffer *first_out = &both[order / 2], *last_out = &both[!(order / 2)];

        test_note("order %d", order);
        buffer_register(first_in, CU_MEMHOSTREGISTER_DEVICEMAP);
        buffer_register(last_in, CU_MEMHOSTREGISTER_DEVICEMAP);
        /* A mirror stores with atomics, so it must not lie in pinned memory. */
        EXPECT_EQ(is_aliased(both[1].host), first_in == both);
        if (first_in == both)
            EXPECT_EQ(both[1].device - both[0].device, SIZE + 64);
        expect_coherent(first_in, 10);
        expect_coherent(last_in, 12);
        buffer_unregister(first_out);
        expect_coherent(last_out, 14);
        buffer_unregister(last_out);
        EXPECT(!is_aliased(host) && !is_aliased(both[1].host));
        EXPECT_PATTERN(last_out->host, last_out->size, 15);
        free(host);
    }
}

/* The two get different blocks, or the small one none. */
TEST_ALONE(a_small_range_in_its_last_page_gets_its_downloads)
{
    const size_t size = 4 * MIB + 1000;

    prepare();
    CUdeviceptr source = fixture_device_memory(64);
    CUstream stream = fixture_stream();
    for (uint32_t turn = 0; turn < 4; turn++) {
        uint8_t *host = calloc(1, size + 128), *small = host + size + 64;
        bool small_is_first = turn % 2;
        unsigned flags = turn / 2 ? CU_MEMHOSTREGISTER_DEVICEMAP : 0;

        test_note("turn %u", turn);
        if (small_is_first)
            fixture_register(small, 64, flags);
        fixture_register(host, size, CU_MEMHOSTREGISTER_DEVICEMAP);
        if (!small_is_first)
            fixture_register(small, 64, flags);
        EXPECT_EQ(is_aliased(small), !small_is_first);
        EXPECT_OK(cu.MemHostUnregister(host));

        work_ramp(&(struct buffer){.device = source, .size = 64}, stream, turn + 1);
        work_delay(stream);
        EXPECT_OK(cu.MemcpyDtoHAsync(small, source, 64, stream));
        EXPECT_OK(cu.StreamSynchronize(stream));
        EXPECT_EQ(ramp_errors(small, 64, turn + 1), 0);
        EXPECT_OK(cu.MemHostUnregister(small));
        free(host);
    }
}

TEST_ALONE(bytes_in_the_heap_that_look_like_a_header)
{
    prepare();
    EXPECT(mallopt(M_MMAP_THRESHOLD, 4 * MIB));
    size_t *header = aligned_alloc(page_size(), 2 * RANGE);
    memset(header, 0, 2 * RANGE);
    header[1] = RANGE | 2;
    struct buffer buffer = registered((uint8_t *)&header[2], RANGE - 32);
    EXPECT(!is_aliased(header) && !is_aliased(buffer.host + buffer.size));
    expect_coherent(&buffer, 16);
}
