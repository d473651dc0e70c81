/* Which pages the simulated GPU can reach, and which it keeps. */
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "boards.h"

static void replace(void *start, size_t size)
{
    EXPECT(mmap(start, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
                0) == start);
}

static void gpu_fill(CUdeviceptr start, size_t size)
{
    EXPECT_OK(kernel_launch(fixture_kernels()->fill_u32, NULL, start, size / 4, 0x01010101, 0));
    EXPECT_OK(cu.CtxSynchronize());
}

TEST(the_gpu_does_not_follow_a_new_private_mapping)
{
    int policy;
    if (syscall(SYS_get_mempolicy, &policy, NULL, 0UL, NULL, 0UL) != 0)
        test_skip("without NUMA policies a new private mapping cannot be told from the old");
    fixture_kernels();
    uint8_t *pages = pages_map(2 * MIB);
    fixture_register(pages, 2 * MIB, 0);
    replace(pages + MIB, MIB);
    pattern_fill(pages + MIB, MIB, 7);
    gpu_fill(fixture_device_pointer(pages), 2 * MIB);
    EXPECT_EQ(pages[MIB - 1], 1);
    EXPECT_PATTERN(pages + MIB, MIB, 7);
}

TEST(the_gpu_keeps_shared_pages)
{
    require_real_kernel();
    fixture_kernels();
    uint8_t *pages = pages_map(MIB), *seen = pages_map(MIB);
    EXPECT(mmap(pages, MIB, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1,
                0) == pages);
    pattern_fill(pages, MIB, 3);
    fixture_register(pages, MIB, 0);
    replace(pages, MIB);
    EXPECT_OK(cu.MemcpyDtoH(seen, fixture_device_pointer(pages), MIB));
    EXPECT_PATTERN(seen, MIB, 3);
}

TEST(work_on_an_unmapped_range_is_harmless)
{
    fixture_kernels();
    uint8_t *pages = pages_map(MIB);
    fixture_register(pages, MIB, 0);
    munmap(pages + MIB / 2, MIB / 2);
    gpu_fill(fixture_device_pointer(pages), MIB);
    EXPECT_EQ(pages[0], 1);
}

TEST(work_on_a_small_range_that_was_taken_away_is_harmless)
{
    fixture_kernels();
    uint8_t *page = pages_map(page_size());
    fixture_register(page + 8, 64, 0);
    EXPECT(mmap(page, page_size(), PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) ==
           page);
    gpu_fill(fixture_device_pointer(page + 8), 64);
    EXPECT_EQ(page[8], 0);
}

static void expect_fault(CUdeviceptr start, size_t size)
{
    CUdeviceptr unused;
    EXPECT_OK(kernel_launch(fixture_kernels()->fill_u32, NULL, start, size / 4, 1, 0));
    EXPECT_EQ(cu.CtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
    EXPECT_EQ(cu.MemAlloc(&unused, 1), CUDA_ERROR_ILLEGAL_ADDRESS);
}

TEST_ALONE(an_unknown_address_is_a_sticky_fault)
{
    uint8_t *pages = pages_map(MIB);
    expect_fault(client_address(pages), MIB);
    EXPECT_EQ(pages[0], 0);
}

TEST_ALONE(a_host_address_works_only_on_a_desktop)
{
    fixture_kernels();
    uint8_t *pages = pages_map(MIB);
    fixture_register(pages, MIB, 0);
    (board_is("desktop") ? gpu_fill : expect_fault)(client_address(pages), MIB);
    EXPECT_EQ(pages[0], board_is("desktop"));
}

TEST_ALONE(neighbours_are_adjacent_only_on_a_desktop)
{
    fixture_kernels();
    uint8_t *pages = pages_map(2 * MIB);
    fixture_register(pages, MIB, 0);
    fixture_register(pages + MIB, MIB, 0);
    (board_is("desktop") ? gpu_fill : expect_fault)(fixture_device_pointer(pages), 2 * MIB);
    EXPECT_EQ(pages[MIB], board_is("desktop"));
}

TEST_ALONE(a_read_only_registration_cannot_be_written)
{
    fixture_kernels();
    uint8_t *pages = pages_map(MIB);
    fixture_register(pages, MIB, CU_MEMHOSTREGISTER_READ_ONLY);
    expect_fault(fixture_device_pointer(pages), MIB);
}

static void register_in_pieces(uint8_t *start, size_t piece, size_t count)
{
    fixture_context();
    for (size_t i = 0; i < count; i++)
        EXPECT_OK(cu.MemHostRegister(start + i * piece, piece, 0));
    EXPECT_EQ(sim_count("registrations"), count);
    EXPECT_EQ(sim_count("registered_bytes"), count * piece);
    for (size_t i = 0; i < count; i++)
        EXPECT_OK(cu.MemHostUnregister(start + i * piece));
}

TEST(a_hundred_thousand_registrations)
{
    /* The emulator builds the whole of /proc/self/maps anew for each one. */
    size_t count = getenv("PINSHIM_TEST_EMULATOR") ? 1000 : 100000;
    register_in_pieces(pages_map(8 * MIB), 64, count);
}

TEST_ALONE(sixteen_gibibytes_stay_untouched)
{
    struct rusage before, after;
    require_real_kernel();
    uint8_t *pages = mmap(NULL, 16 * GIB, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages == MAP_FAILED)
        test_skip("the address space is limited");
    getrusage(RUSAGE_SELF, &before);
    register_in_pieces(pages, 4 * MIB, 4096);
    getrusage(RUSAGE_SELF, &after);
    EXPECT_LE(after.ru_maxrss - before.ru_maxrss, 256 * KIB);
}
