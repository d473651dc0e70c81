/* Memory that is freed, unmapped, moved or reused before it is unregistered. */
#include "process.h"
#include "work.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define PART (64 * KIB)

/* Gives the shim every reason to look at its ranges: a launch, time for a sweep, and a wait. */
static void run_unrelated_work(void)
{
    work_delay(NULL);
    EXPECT_OK(cu.CtxSynchronize());
}

/* The simulated driver cannot keep its own hold on less than a page, as real hardware does. */
static bool gpu_would_follow(const struct buffer *buffer)
{
    return buffer->size < page_size() && sim_is_present() && sim_count("registrations") > 0;
}

/* Nothing else in the process may take the address meanwhile, hence PROT_NONE and no real hole. */
static void check_lost_under_a_kernel(struct buffer *buffer)
{
    for (int protection = PROT_NONE; protection <= PROT_READ; protection += PROT_READ) {
        CUstream stream = fixture_stream();
        buffer_register(buffer, CU_MEMHOSTREGISTER_DEVICEMAP);
        struct gate *gate = gate_close(stream);
        if (!gpu_would_follow(buffer))
            work_ramp(buffer, stream, work_next_value());
        pages_replace(buffer->pages, buffer->pages_size, protection);
        gate_open(gate);
        run_unrelated_work();
        buffer_unregister(buffer);

        EXPECT_TEXT(vma_at(buffer->host + buffer->size / 2).access, protection ? "r--p" : "---p");
        EXPECT_OK(mprotect(buffer->pages, buffer->pages_size, PROT_READ | PROT_WRITE));
        EXPECT_BYTES(buffer->pages, pages_map(buffer->pages_size), buffer->pages_size);
    }
}

TEST(pages_that_go_away_under_a_kernel)
{
    for_each_shape(SHAPES_ALL, check_lost_under_a_kernel);
}

static void unblock_signals(void *unused)
{
    (void)unused;
    block_all_signals(false);
}

TEST(pages_that_go_away_while_the_caller_blocks_signals)
{
    fixture_kernels();
    test_defer(unblock_signals, NULL);
    block_all_signals(true);
    for_each_shape(SHAPES_PRIVATE, check_lost_under_a_kernel);
}

/* What the shim learnt of the signal mask during a wait must not outlive that wait. */
TEST(pages_that_go_away_just_after_a_wait)
{
    struct buffer buffer = buffer_create(SHAPE_SMALL);
    CUfunction fill = fixture_kernels()->fill_u32;
    uint32_t *elsewhere = work_pinned_word();
    test_defer(unblock_signals, NULL);
    buffer_register(&buffer, CU_MEMHOSTREGISTER_DEVICEMAP);
    for (int round = 0; round < 200; round++) {
        EXPECT_OK(kernel_launch(fill, NULL, client_address(elsewhere), 1, round, 0));
        EXPECT_OK(cu.CtxSynchronize());
        block_all_signals(true);
        EXPECT_OK(mprotect(buffer.pages, buffer.pages_size, PROT_NONE));
        EXPECT_OK(kernel_launch(fill, NULL, client_address(elsewhere), 1, round, 0));
        EXPECT_OK(mprotect(buffer.pages, buffer.pages_size, PROT_READ | PROT_WRITE));
        block_all_signals(false);
    }
    EXPECT_OK(cu.CtxSynchronize());
    buffer_unregister(&buffer);
    EXPECT_PATTERN(buffer.pages, buffer.pages_size, BUFFER_SEED);
}

static void check_unmapped(struct buffer *buffer)
{
    buffer_register(buffer, CU_MEMHOSTREGISTER_DEVICEMAP);
    buffer_fill_by_gpu(buffer, 1);
    run_unrelated_work();
    EXPECT_OK(munmap(buffer->pages, buffer->pages_size));
    run_unrelated_work();
    EXPECT_EQ(cu.MemHostRegister(buffer->host, buffer->size, 0),
              CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
    buffer_unregister(buffer);
    EXPECT_EQ(vma_at(buffer->host + buffer->size / 2).end, 0);

    /* Fills the hole, which the end of the case will unmap again. */
    pages_replace(buffer->pages, buffer->pages_size, PROT_NONE);
}

TEST(unmapped_memory)
{
    for_each_shape(SHAPES_ALL, check_unmapped);
}

static void check_truncated(struct buffer *buffer)
{
    buffer_register(buffer, CU_MEMHOSTREGISTER_DEVICEMAP);
    buffer_fill_by_gpu(buffer, 2);
    EXPECT_OK(ftruncate(buffer->file, 0));
    run_unrelated_work();
    buffer_unregister(buffer);
    EXPECT_EQ(lseek(buffer->file, 0, SEEK_END), 0);
}

TEST(a_file_that_is_cut_short)
{
    for_each_shape(SHAPE_SHARED | SHAPE_FILE, check_truncated);
}

static void expect_new_contents(void *argument)
{
    const struct buffer *buffer = argument;
    EXPECT_PATTERN(buffer->pages, buffer->pages_size, 4);
}

static void check_reused(struct buffer *buffer)
{
    buffer_register(buffer, CU_MEMHOSTREGISTER_DEVICEMAP);
    buffer_fill_by_gpu(buffer, 3);
    pages_replace(buffer->pages, buffer->pages_size, PROT_READ | PROT_WRITE);
    pattern_fill(buffer->pages, buffer->pages_size, 4);
    run_unrelated_work();
    EXPECT_OK(child_finish(child_start(expect_new_contents, buffer)));
    buffer_unregister(buffer);
    expect_new_contents(buffer);
}

TEST(an_address_that_was_mapped_again)
{
    for_each_shape(SHAPES_ALL, check_reused);
}

/* A shared mapping looks most like the shim's own, and replacing it would cut off its file. */
static void check_reused_by_a_file(struct buffer *buffer)
{
    uint8_t *contents = pages_map(buffer->pages_size);
    int file = memory_file(buffer->pages_size);
    buffer_register(buffer, CU_MEMHOSTREGISTER_DEVICEMAP);
    buffer_fill_by_gpu(buffer, 5);
    EXPECT_EQ(pwrite(file, buffer->pages, buffer->pages_size, 0), buffer->pages_size);
    EXPECT_EQ(mmap(buffer->pages, buffer->pages_size, PROT_READ | PROT_WRITE,
                   MAP_SHARED | MAP_FIXED, file, 0),
              buffer->pages);
    buffer_unregister(buffer);

    EXPECT_PATTERN(buffer->host, buffer->size, 5);
    pattern_fill(buffer->pages, buffer->pages_size, 6);
    EXPECT_EQ(pread(file, contents, buffer->pages_size, 0), buffer->pages_size);
    close(file);
    EXPECT_PATTERN(contents, buffer->pages_size, 6);
}

TEST(an_address_that_now_maps_a_file_with_the_same_bytes)
{
    for_each_shape(SHAPES_PRIVATE, check_reused_by_a_file);
}

static void check_partly_reused(struct buffer *buffer)
{
    uint8_t *expected = pages_map(buffer->pages_size);
    buffer_register(buffer, CU_MEMHOSTREGISTER_DEVICEMAP);
    buffer_fill_by_gpu(buffer, 7);
    pages_replace(buffer->pages + 2 * PART, PART, PROT_READ | PROT_WRITE);
    pattern_fill(buffer->pages + 2 * PART, PART, 8);
    memcpy(expected, buffer->pages, buffer->pages_size);
    run_unrelated_work();
    buffer_unregister(buffer);
    EXPECT_BYTES(buffer->pages, expected, buffer->pages_size);
    expect_ordinary(buffer->pages, buffer->pages_size, "rw-p");
}

TEST(a_range_whose_middle_was_mapped_again)
{
    for_each_shape(SHAPE_ALIGNED | SHAPE_RAGGED, check_partly_reused);
}

static void check_write_back(struct buffer *buffer)
{
    const size_t written = 16;
    CUstream stream = fixture_stream();
    uint8_t *expected = pages_map(buffer->size);
    buffer_register(buffer, CU_MEMHOSTREGISTER_DEVICEMAP);
    struct gate *gate = gate_close(stream);
    EXPECT_OK(cu.MemsetD8Async(buffer->device, 0xee, written, stream));
    pages_replace(buffer->pages, buffer->pages_size, PROT_READ | PROT_WRITE);
    pattern_fill(buffer->host, buffer->size, 9);
    pattern_fill(expected, buffer->size, 9);
    gate_open(gate);
    buffer_unregister(buffer);
    EXPECT_BYTES(buffer->host + written, expected + written, buffer->size - written);
}

TEST(only_bytes_that_the_gpu_changed_are_written_back)
{
    for_each_shape(SHAPES_ALL, check_write_back);
}

/* Would overwrite anything that still shares a recycled pinned block. */
static void use_another_range(size_t size)
{
    struct buffer other = {.host = pages_map(size), .size = size};
    buffer_register(&other, CU_MEMHOSTREGISTER_DEVICEMAP);
    buffer_fill_by_gpu(&other, 10);
    buffer_unregister(&other);
}

TEST(pages_that_were_moved_keep_their_bytes)
{
    fixture_context();
    struct buffer buffer = buffer_create(SHAPE_ALIGNED);
    uint8_t *moved = pages_map(buffer.size);
    buffer_register(&buffer, CU_MEMHOSTREGISTER_DEVICEMAP);
    buffer_fill_by_gpu(&buffer, 11);
    for (size_t at = 0; at < buffer.size; at += page_size())
        EXPECT_EQ(mremap(buffer.host + at, page_size(), page_size(), MREMAP_MAYMOVE | MREMAP_FIXED,
                         moved + at),
                  moved + at);
    pages_replace(buffer.pages, buffer.pages_size, PROT_NONE);
    buffer_unregister(&buffer);
    use_another_range(buffer.size);
    EXPECT_PATTERN(moved, buffer.size, 11);
}

static uint8_t *heap_register(size_t size, uint32_t seed)
{
    struct buffer buffer = {.host = malloc(size), .size = size};
    buffer_register(&buffer, CU_MEMHOSTREGISTER_DEVICEMAP);
    buffer_fill_by_gpu(&buffer, seed);
    return buffer.host;
}

TEST(heap_memory_that_was_freed_or_reallocated)
{
    fixture_context();
    for (size_t size = 200; size < 2 * MIB; size *= 20) {
        test_note("%zu bytes", size);
        uint8_t *first = heap_register(size, 12), *second = heap_register(size, 13);
        volatile uintptr_t stale[] = {(uintptr_t)first, (uintptr_t)second};
        free(first);
        uint8_t *reused = malloc(size), *grown = realloc(second, 3 * size);
        if (!reused || !grown)
            abort();
        test_defer(free, reused);
        test_defer(free, grown);
        pattern_fill(reused, size, 14);
        pattern_fill(grown + size, 2 * size, 15);

        run_unrelated_work();
        EXPECT_OK(cu.MemHostUnregister((void *)stale[0]));
        EXPECT_OK(cu.MemHostUnregister((void *)stale[1]));
        use_another_range(size);
        EXPECT_PATTERN(reused, size, 14);
        EXPECT_PATTERN(grown, size, 13);
        EXPECT_PATTERN(grown + size, 2 * size, 15);
    }
}
