/* Very many ranges, a very large one, and running out of things. It counts, and times nothing. */
#include "support/support.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    MANY = 100000,
    SMALL = 48,
    SPACING = 64,
    /* Has no factor in common with MANY, so stepping by it visits every range, out of order. */
    STRIDE = 7919,
};

static void start_board(const char *board)
{
    setenv("PINSHIM_BOARD", board, 1);
    fixture_context();
    sim_require();
}

static long read_number(const char *path, int index)
{
    char text[256] = "", *rest = text;
    long number = 0;
    FILE *file = fopen(path, "r");
    if (!file || !fgets(text, sizeof text, file))
        test_skip("there is no /proc");
    fclose(file);
    for (int i = 0; i <= index; i++)
        number = strtol(rest, &rest, 10);
    return number;
}

/* A sanitizer's or an emulator's own memory would be counted too. */
static bool runs_bare(void)
{
    return !SANITIZED && !getenv("PINSHIM_TEST_EMULATOR");
}

static long long resident_bytes(void)
{
    return runs_bare() ? read_number("/proc/self/statm", 1) * (long long)page_size() : 0;
}

static uint8_t *nth_range(uint8_t *arena, size_t n)
{
    return arena + n * STRIDE % MANY * SPACING;
}

static void check_many_ranges(unsigned flags)
{
    size_t size = (size_t)MANY * SPACING;
    uint8_t *arena = pages_map(size);
    pattern_fill(arena, size, 1);
    start_board("nano");
    long long memory = resident_bytes(), calls = sim_count("*");
    for (size_t n = 0; n < MANY; n++)
        EXPECT_OK(cu.MemHostRegister(nth_range(arena, n), SMALL, flags));
    EXPECT_LE(resident_bytes() - memory, 1024LL * MANY);
    EXPECT_LE(sim_count("pinned_bytes"), 512LL * MANY);
    EXPECT_LE(sim_count("pinned_blocks"), MANY / 100);

    for (size_t n = 0; n < MANY; n++) {
        CUdeviceptr start = client_address(nth_range(arena, n));
        EXPECT_EQ(
            fixture_pointer_attribute(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, start + n % SMALL),
            start);
    }
    expect_kernel_reaches(arena, SMALL);
    pattern_fill(arena, SMALL, 1);
    for (size_t n = 0; n < MANY; n++)
        EXPECT_OK(cu.MemHostUnregister(arena + n * SPACING));
    EXPECT_LE(sim_count("*") - calls, 25LL * MANY);
    EXPECT_PATTERN(arena, size, 1);
}

TEST_ALONE(many_ranges_for_copies)
{
    check_many_ranges(0);
}

TEST_ALONE(many_mapped_ranges)
{
    check_many_ranges(CU_MEMHOSTREGISTER_DEVICEMAP);
}

/* Its pages are never touched, but for a few: the simulated driver does not fault them in. */
TEST_ALONE(a_huge_range_in_pieces)
{
    size_t size = 16 * GIB, pieces = size / (4 * MIB - page_size()) + 1;
    if (read_number("/proc/sys/vm/overcommit_memory", 0) == 2)
        test_skip("this kernel does not overcommit");
    uint8_t *bytes = pages_map(size);
    start_board("xavier-4mb");
    long long memory = resident_bytes();
    EXPECT_OK(cu.MemHostRegister(bytes, size, 0));
    EXPECT_EQ(sim_count("registered_bytes"), size);
    EXPECT_LE(sim_count("cuMemHostRegister"), pieces + 32);
    EXPECT_LE(resident_bytes() - memory, 64 * MIB);
    EXPECT_EQ(fixture_pointer_attribute(CU_POINTER_ATTRIBUTE_RANGE_SIZE,
                                        client_address(bytes + size - 1)),
              size);

    long long calls = sim_count("*");
    expect_round_trip(bytes + 4 * GIB - 3 * MIB, 6 * MIB);
    expect_round_trip(bytes + size - 6 * MIB, 6 * MIB);
    EXPECT_LE(sim_count("*") - calls, 100);
    EXPECT_OK(cu.MemHostUnregister(bytes));
    EXPECT_EQ(sim_count("registrations"), 0);
}

struct shortage {
    /* Leaves this many of the resource free, until it is called with PLENTY. */
    void (*leave)(size_t spare);
    size_t most;
};

#define PLENTY ((size_t)200)

static CUresult register_while_short(const struct shortage *shortage, size_t spare, uint8_t *bytes,
                                     size_t size)
{
    shortage->leave(spare);
    CUresult result = cu.MemHostRegister(bytes, size, CU_MEMHOSTREGISTER_DEVICEMAP);
    shortage->leave(PLENTY);
    return result;
}

/* Either outcome of registering will do, if it is clean. Unregistering must always work. */
static void check_shortage(const struct shortage *shortage)
{
    for (size_t spare = 0; spare <= shortage->most; spare++) {
        size_t size = 256 * KIB + spare * 128 * KIB;
        uint8_t *bytes = pages_map(size + 200) + 100;
        test_note("%zu to spare", spare);
        pattern_fill(bytes, size, 1);
        CUresult result = register_while_short(shortage, spare, bytes, size);
        EXPECT_PATTERN(bytes, size, 1);
        if (result != CUDA_SUCCESS) {
            EXPECT(result == CUDA_ERROR_NOT_SUPPORTED || result == CUDA_ERROR_OUT_OF_MEMORY);
            EXPECT_OK(register_while_short(shortage, PLENTY, bytes, size));
        }
        expect_kernel_reaches(bytes, size);

        pattern_fill(bytes, size, 2);
        shortage->leave(spare);
        result = cu.MemHostUnregister(bytes);
        shortage->leave(PLENTY);
        EXPECT_OK(result);
        /* The old block must not show through, whoever gets it next. */
        uint8_t *next = pages_map(size + 200) + 100;
        fixture_register(next, size, CU_MEMHOSTREGISTER_DEVICEMAP);
        expect_kernel_reaches(next, size);
        EXPECT_OK(cu.MemHostUnregister(next));
        EXPECT_PATTERN(bytes, size, 2);
    }
}

static void leave_descriptors(size_t spare)
{
    static int taken[1024];
    static size_t count;
    while (count < COUNT_OF(taken) && (taken[count] = dup(STDOUT_FILENO)) >= 0)
        count++;
    for (; spare > 0 && count > 0; spare--)
        close(taken[--count]);
}

TEST_ALONE(descriptors_run_out)
{
    struct rlimit limit = {512, 512};
    EXPECT_OK(setrlimit(RLIMIT_NOFILE, &limit));
    start_board("nano");
    expect_round_trip(pages_map(KIB), KIB);
    fixture_kernels();
    check_shortage(&(struct shortage){leave_descriptors, 4});
}

static uint8_t *vma_arena;

/* Each page gets a protection that differs from the one before, and so a VMA of its own. */
static void leave_vmas(size_t spare)
{
    static size_t count;
    size_t page = page_size();
    while (mprotect(vma_arena + count * page, page, count % 2 ? PROT_READ : PROT_WRITE) == 0)
        count++;
    count -= spare;
    EXPECT_OK(mprotect(vma_arena + count * page, spare * page, PROT_NONE));
}

TEST_ALONE(vmas_run_out)
{
    size_t limit = (size_t)read_number("/proc/sys/vm/max_map_count", 0);
    if (!runs_bare() || limit > 300000)
        test_skip("the limit on VMAs cannot be reached here");
    vma_arena = mmap(NULL, (limit + 1) * page_size(), PROT_NONE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    EXPECT(vma_arena != MAP_FAILED);
    start_board("nano");
    expect_round_trip(pages_map(KIB), KIB);
    fixture_kernels();
    check_shortage(&(struct shortage){leave_vmas, 10});
}
