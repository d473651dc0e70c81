/* A download never reaches memory that was mapped after its range was unmapped. */
#include "../order/scene.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

enum way {
    STAGED,
    DIRECT,
    BLOCKING,
    WAYS
};

/* The range is `pages` long, and `count` of them from `first` on are replaced. */
static void expect_spared(size_t pages, size_t first, size_t count, enum way way)
{
    size_t size = pages * page_size(), from = first * page_size(), to = from + count * page_size();
    uint8_t *range = pages_map(size);
    CUdeviceptr device = fixture_device_memory(size);
    CUstream stream = fixture_stream();
    long long lost = counter("lost_writes");

    test_note("%zu of %zu pages from %zu, way %d", count, pages, first, way);
    EXPECT_OK(cu.MemsetD8(device, 7, size));
    EXPECT_OK(cu.CtxSynchronize());
    fixture_register(range, size, 0);

    uint32_t *hold = way == STAGED ? stream_hold(stream) : NULL;
    if (hold)
        EXPECT_OK(cu.MemcpyDtoHAsync(range, device, size, stream));
    pages_replace(range + from, to - from, PROT_READ | PROT_WRITE);
    memset(range + from, 1, to - from);
    if (hold)
        word_store(hold, 1);
    else
        EXPECT_OK(way == DIRECT ? cu.MemcpyDtoHAsync(range, device, size, stream)
                                : cu.MemcpyDtoH(range, device, size));
    EXPECT_OK(cu.StreamSynchronize(stream));
    for (size_t at = 0; at < size; at++)
        EXPECT_EQ(range[at], at >= from && at < to ? 1 : 7);
    EXPECT_EQ(counter("lost_writes") - lost, 1);
}

TEST(a_download_spares_new_pages_and_serves_the_rest)
{
    static const size_t shapes[][3] = {{1, 0, 1}, {2, 0, 2}, {9, 0, 9}, {9, 0, 1},
                                       {9, 4, 1}, {9, 8, 1}, {9, 3, 6}};

    fixture_context();
    require_ptrace();
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        for (enum way way = 0; way < WAYS; way++)
            expect_spared(shapes[i][0], shapes[i][1], shapes[i][2], way);
}

TEST(a_download_reaches_shared_memory_that_its_producer_has_dropped)
{
    fixture_kernels();

    uint8_t *producer = pages_map(MIB), *consumer = pages_map(MIB);
    CUdeviceptr device = fixture_device_memory(MIB);
    CUstream stream = fixture_stream();
    int file = memory_file(MIB);

    EXPECT_EQ(mmap(producer, MIB, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0),
              producer);
    EXPECT_EQ(mmap(consumer, MIB, PROT_READ, MAP_SHARED | MAP_FIXED, file, 0), consumer);
    close(file);
    require_ptrace();
    fixture_register(producer, MIB, 0);

    uint32_t *hold = stream_hold(stream);
    EXPECT_OK(kernel_launch(fixture_kernels()->fill_u32, stream, device, MIB / 4, 5, 1));
    EXPECT_OK(cu.MemcpyDtoHAsync(producer, device, MIB, stream));
    pages_replace(producer, MIB, PROT_READ | PROT_WRITE);
    word_store(hold, 1);
    EXPECT_OK(cu.StreamSynchronize(stream));
    EXPECT_EQ(ramp_errors(consumer, MIB, 5), 0);
    EXPECT_EQ(word_load(producer), 0);
}

TEST_ALONE(one_line_tells_of_the_loss_unasked)
{
    fixture_context();
    require_ptrace();
    log_capture_begin();
    expect_spared(4, 0, 4, STAGED);
    expect_spared(4, 0, 4, STAGED);

    const char *text = log_capture_end();
    EXPECT_TEXT(text, "lost data");
    EXPECT(strchr(text, '\n') == strrchr(text, '\n'));
}

TEST_ALONE(it_needs_no_allowance_of_locked_memory)
{
    fixture_context();
    require_ptrace();
    EXPECT_OK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){0, 0}));
    /* Root ignores the limit. */
    if (!geteuid())
        EXPECT_OK(syscall(SYS_capset, (uint32_t[2]){0x20080522}, (uint32_t[6]){0}));
    expect_spared(4, 0, 4, STAGED);
}

static void expect_served(uint8_t *start, size_t size)
{
    long long lost = counter("lost_writes");

    expect_round_trip(start, size);
    EXPECT_EQ(counter("lost_writes"), lost);
}

TEST_ALONE(what_a_program_does_to_its_own_pages_loses_nothing)
{
    fixture_context();
    for (size_t size = page_size(); size <= 4 * page_size(); size *= 4) {
        uint8_t *range = pages_map(size);

        fixture_register(range, size, 0);
        /* A sanitizer's mlock and munlockall do nothing. */
        syscall(SYS_mlock, range, size);
        expect_served(range, size);
        syscall(SYS_munlockall);
        expect_served(range, size);
        madvise(range, page_size(), MADV_DONTDUMP);
        EXPECT_OK(madvise(range, size, MADV_DONTNEED));
        expect_served(range, size);
        EXPECT_OK(size == page_size() ? madvise(range, size, MADV_RANDOM)
                                      : posix_madvise(range, size, POSIX_MADV_NORMAL));
        expect_served(range, size);
    }
}

TEST_ALONE(neighbours_keep_a_page_marked_and_the_last_leaves_one_mapping)
{
    size_t size = 6 * page_size(), third = size / 3 - 100;
    uint8_t *pages = pages_map(size);

    fixture_context();
    memset(pages, 0, size);
    for (size_t i = 0; i < 3; i++)
        fixture_register(pages + i * third, third, 0);
    EXPECT_OK(cu.MemHostUnregister(pages + third));
    expect_served(pages, third);
    expect_served(pages + 2 * third, third);
    EXPECT_OK(cu.MemHostUnregister(pages));
    EXPECT_OK(cu.MemHostUnregister(pages + 2 * third));
    EXPECT_EQ(vma_at(pages).end, (uintptr_t)pages + size);
}

TEST_ALONE(a_stack_stays_one_mapping)
{
    uint8_t bytes[256 * KIB];

    fixture_context();
    memset(bytes, 0, sizeof bytes);

    struct vma before = vma_at(bytes);
    EXPECT_OK(cu.MemHostRegister(bytes, 128 * KIB, 0));
    EXPECT_EQ(vma_at(bytes).end, before.end);
    expect_served(bytes, 128 * KIB);
    EXPECT_OK(cu.MemHostUnregister(bytes));
}
