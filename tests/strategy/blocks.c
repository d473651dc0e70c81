/* How much stays pinned, and what temporaries cost. */
#include "../order/scene.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#define BUDGET (160 * MIB)
#define RAGGED 1000

static bool is_aliased(const uint8_t *inside)
{
    return vma_at(inside).access[3] == 's';
}

static void use(uint8_t *host, size_t size, uint32_t first)
{
    EXPECT_OK(kernel_launch(fixture_kernels()->fill_u32, NULL, fixture_device_pointer(host),
                            size / 4, first, 1));
    EXPECT_OK(cu.CtxSynchronize());
    EXPECT_EQ(ramp_errors(host, size, first), 0);
}

/* Small ranges are cheaper to test as mirrors, which lease just as aliases do. */
static void leave_survivors(bool one_by_one)
{
    enum {
        SURVIVORS = 120,
        EACH = 4
    };
    const size_t size = 8 * KIB, step = 512 * KIB, count = (size_t)SURVIVORS * EACH;
    uint8_t *arena = pages_map(count * step);

    fixture_context();
    long long before = sim_count("pinned_bytes");
    for (size_t i = 0; i < count; i++) {
        EXPECT_OK(cu.MemHostRegister(arena + i * step, size, MAPPED));
        if (one_by_one && i % EACH)
            EXPECT_OK(cu.MemHostUnregister(arena + i * step));
    }
    for (size_t i = 0; i < count && !one_by_one; i++)
        if (i % EACH)
            EXPECT_OK(cu.MemHostUnregister(arena + i * step));

    /* Idle blocks share the budget. */
    for (int i = 0; i < 3; i++) {
        uint8_t *large = pages_map(40 * MIB);
        EXPECT_OK(cu.MemHostRegister(large, 40 * MIB, MAPPED));
        EXPECT_OK(cu.MemHostUnregister(large));
    }
    EXPECT_LE(sim_count("pinned_bytes") - before, BUDGET + SURVIVORS * (size + page_size()));
    for (size_t i = 0; i < count; i += EACH)
        use(arena + i * step, size, (uint32_t)i);
}

TEST_ALONE(the_dead_parts_of_slabs_are_within_the_budget)
{
    leave_survivors(true);
}

TEST_ALONE(so_they_are_if_all_die_at_the_end)
{
    leave_survivors(false);
}

TEST_ALONE(small_aliases_that_outlive_their_neighbours_are_within_it)
{
    enum {
        SURVIVORS = 100
    };
    uint8_t *arena = pages_map(SURVIVORS * 4 * MIB);

    fixture_context();
    require_ptrace();
    long long before = sim_count("pinned_bytes");
    for (uint8_t *at = arena; at < arena + SURVIVORS * 4 * MIB; at += 4 * MIB) {
        EXPECT_OK(cu.MemHostRegister(at, 8 * page_size(), MAPPED));
        for (size_t i = 1; i <= 2; i++) {
            EXPECT_OK(cu.MemHostRegister(at + i * MIB, 990 * KIB, MAPPED));
            EXPECT_OK(cu.MemHostUnregister(at + i * MIB));
            EXPECT_OK(madvise(at + i * MIB, MIB, MADV_DONTNEED));
        }
        EXPECT(is_aliased(at));
    }
    EXPECT_LE(sim_count("pinned_bytes") - before, BUDGET + SURVIVORS * 9 * page_size());
}

TEST_ALONE(the_blocks_that_a_run_leaves_are_within_it)
{
    const size_t slice = 8 * MIB, size = 24 * slice;
    uint8_t *table = pages_map(size);

    fixture_context();
    require_ptrace();
    long long before = sim_count("pinned_bytes");
    for (size_t at = 0; at < size; at += slice)
        fixture_register(table + at, slice, MAPPED);
    EXPECT_EQ(fixture_device_pointer(table + size - slice),
              fixture_device_pointer(table) + size - slice);
    EXPECT_LE(sim_count("pinned_bytes") - before, size + BUDGET);
}

TEST_ALONE(registration_needs_no_thread)
{
    uint8_t *pages = pages_map(MIB);

    fixture_kernels();
    launch_bystander(NULL);
    EXPECT_OK(cu.CtxSynchronize());
#ifdef __SANITIZE_ADDRESS__
    test_skip("the search for leaks needs a task");
#endif
    /* The limit does not bind root. */
    if ((!geteuid() && setuid(65534)) || setrlimit(RLIMIT_NPROC, &(struct rlimit){0, 0}))
        test_skip("the number of tasks cannot be limited");
    EXPECT_OK(cu.MemHostRegister(pages + RAGGED, MIB / 2, MAPPED));
    use(pages + RAGGED, MIB / 2, 4);
}

/* Registers ranges at ever new addresses until one begins as a mirror, and leaves that one. */
static uint8_t *churn(size_t size)
{
    int slow = 0;

    fixture_kernels();
    require_ptrace();
    for (int i = 0; i < 100; i++) {
        uint8_t *host = pages_map(size + page_size()) + RAGGED;
        uint64_t began = now_ns();

        EXPECT_OK(cu.MemHostRegister(host, size, MAPPED));
        if (!is_aliased(host + size / 2))
            return host;
        fixture_device_pointer(host);
        EXPECT_OK(cu.MemHostUnregister(host));
        slow += now_ns() - began > 100 * MILLISECOND;
    }
    if (slow > 10)
        test_skip("this machine is too slow for ranges to be brief");
    FAIL("no range began as a mirror");
    return NULL;
}

TEST_ALONE(temporaries_of_varying_size_share_a_block)
{
    uint64_t random = 1;
    long long allocations = 0, mirrors = 0;

    uint8_t *first = churn(256 * KIB);
    EXPECT_OK(cu.MemHostUnregister(first));
    for (uint32_t i = 0; i < 20; i++) {
        size_t size = MIB + 4 * random_below(&random, 200 * KIB);
        uint8_t *host = pages_map(4 * MIB) + RAGGED;
        long long before = sim_count("cuMemHostAlloc");

        EXPECT_OK(cu.MemHostRegister(host, size, MAPPED));
        if (!is_aliased(host + size / 2)) {
            allocations += sim_count("cuMemHostAlloc") - before;
            mirrors++;
        }
        use(host, size, i);
        EXPECT_OK(cu.MemHostUnregister(host));
    }
    EXPECT_GE(mirrors, 1);
    EXPECT_LE(allocations, 2);
}

TEST_ALONE(a_temporary_that_lasts_becomes_an_alias_in_the_same_place)
{
    uint8_t *host = churn(256 * KIB);
    CUdeviceptr device = fixture_device_pointer(host);

    sleep_ns(150 * MILLISECOND);
    use(host, 256 * KIB, 9);
    EXPECT(is_aliased(host + 128 * KIB));
    EXPECT_OK(kernel_launch(fixture_kernels()->add_u32, NULL, device, device, 64 * KIB, 1));
    EXPECT_OK(cu.MemHostUnregister(host));
    EXPECT_EQ(ramp_errors(host, 256 * KIB, 10), 0);
}

TEST_ALONE(so_it_does_in_a_program_that_never_waits)
{
    uint8_t *host = churn(256 * KIB);
    CUdeviceptr device = fixture_device_pointer(host);

    for (int i = 0; i < 2; i++) {
        EXPECT_OK(kernel_launch(fixture_kernels()->add_u32, NULL, device, device, 1, 1));
        sleep_ns(150 * MILLISECOND);
    }
    EXPECT(is_aliased(host + 128 * KIB));
}

TEST_ALONE(a_range_that_can_be_exact_never_begins_as_a_mirror)
{
    uint8_t *pages = pages_map(256 * KIB);

    churn(256 * KIB);
    fixture_register(pages, 256 * KIB, MAPPED);
    EXPECT(is_aliased(pages));
}

TEST_ALONE(a_block_that_is_never_used_again_is_freed)
{
    uint8_t *once = pages_map(20 * MIB);
    uint8_t *often = pages_map(page_size());

    fixture_context();
    long long before = sim_count("pinned_bytes");
    EXPECT_OK(cu.MemHostRegister(once, 20 * MIB, MAPPED));
    EXPECT_OK(cu.MemHostUnregister(once));
    for (int i = 0; i < 300; i++) {
        EXPECT_OK(cu.MemHostRegister(often, 64, MAPPED));
        EXPECT_OK(cu.MemHostUnregister(often));
    }
    EXPECT_LE(sim_count("pinned_bytes") - before, 4 * MIB);
}
