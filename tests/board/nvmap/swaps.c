/* The alias on nvmap's mappings, be they the kernel module's or their imitation. */
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "ranges.h"

#define PAIRS 100
#define RACED (2 * MIB)

TEST_ALONE(eighty_mib_are_aliased)
{
    size_t size = 80 * MIB, count = size / 4, wrong = 0;
    uint32_t *words = (uint32_t *)pages_map(size);

    fixture_context();
    for (size_t i = 0; i < count; i++)
        words[i] = (uint32_t)i;
    EXPECT_TEXT(register_logged((uint8_t *)words, size), "80 MiB " ALIASED " descriptor");
    CUdeviceptr device = fixture_device_pointer(words);
    EXPECT_OK(kernel_launch(fixture_kernels()->add_u32, NULL, device, device, count, 5));
    EXPECT_OK(cu.CtxSynchronize());
    EXPECT_OK(cu.MemHostUnregister(words));
    for (size_t i = 0; i < count; i++)
        wrong += words[i] != i + 5;
    EXPECT_EQ(wrong, 0);
}

/* A page's first word holds its number, and the second counts the writer's passes. */
struct race {
    volatile uint64_t *words;
    size_t pages, stride;
    atomic_bool stop;
    atomic_ulong reads, passes, wrong_reads, lost_writes;
};

__attribute__((no_sanitize_thread)) static void *read_numbers(void *argument)
{
    struct race *race = argument;
    for (; !race->stop; race->reads++)
        for (size_t page = 0; page < race->pages; page++)
            if (race->words[page * race->stride] != page + 1)
                race->wrong_reads++;
    return NULL;
}

__attribute__((no_sanitize_thread)) static void *count_passes(void *argument)
{
    struct race *race = argument;
    for (uint64_t pass = 0; !race->stop; race->passes = ++pass) {
        for (size_t page = 0; page < race->pages; page++) {
            if (race->words[page * race->stride + 1] != pass)
                race->lost_writes++;
            race->words[page * race->stride + 1] = pass + 1;
        }
    }
    return NULL;
}

TEST_ALONE(a_hundred_pairs_beside_a_reader_and_a_writer)
{
    static struct race race;
    uint8_t *pages = pages_map(RACED);
    unsigned aliased = 0, failed = 0;
    pthread_t reader, writer;

    fixture_context();
    race.words = (uint64_t *)pages;
    race.pages = RACED / page_size();
    race.stride = page_size() / sizeof(uint64_t);
    for (size_t page = 0; page < race.pages; page++)
        race.words[page * race.stride] = page + 1;
    EXPECT_OK(pthread_create(&reader, NULL, read_numbers, &race));
    EXPECT_OK(pthread_create(&writer, NULL, count_passes, &race));
    for (int pair = 0; pair < PAIRS; pair++) {
        log_capture_begin();
        failed += cu.MemHostRegister(pages, RACED, CU_MEMHOSTREGISTER_DEVICEMAP) ||
                  cu.MemHostUnregister(pages);
        aliased += strstr(log_capture_end(), "2 MiB " ALIASED) != NULL;
    }
    race.stop = true;
    pthread_join(reader, NULL);
    pthread_join(writer, NULL);
    EXPECT_EQ(failed, 0);
    EXPECT_EQ(aliased, PAIRS);
    EXPECT_EQ(race.wrong_reads, 0);
    EXPECT_EQ(race.lost_writes, 0);
    EXPECT_GE(race.reads, PAIRS);
    EXPECT_GE(race.passes, PAIRS);
    expect_private(pages, RACED);
}

TEST_ALONE(code_in_a_registered_range_still_runs)
{
#ifdef __aarch64__
    static const uint32_t return_42[] = {0x52800540, 0xd65f03c0};
#else
    static const uint8_t return_42[] = {0xb8, 42, 0, 0, 0, 0xc3};
#endif
    uint8_t *pages = pages_map(MIB), *code = pages + MIB / 2;

    fixture_context();
    EXPECT_OK(mprotect(pages, MIB, PROT_READ | PROT_WRITE | PROT_EXEC));
    memcpy(code, return_42, sizeof return_42);
    __builtin___clear_cache((char *)code, (char *)code + sizeof return_42);
    EXPECT_NO_TEXT(register_logged(pages, MIB), ALIASED);
    EXPECT_EQ(((int (*)(void))code)(), 42);
    expect_kernel_reaches(pages, MIB);
}

/* The pages are still mapped, and a store to them is a SIGBUS. */
TEST_ALONE(a_write_that_cannot_be_delivered_is_logged)
{
    int file = (int)syscall(SYS_memfd_create, "shrinking", 0);
    EXPECT_OK(ftruncate(file, MIB));
    uint8_t *pages = mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    const struct kernels *kernels = fixture_kernels();

    EXPECT_NO_TEXT(register_logged(pages, MIB), ALIASED);
    CUdeviceptr device = fixture_device_pointer(pages);
    EXPECT_OK(ftruncate(file, MIB / 2));
    log_capture_begin();
    EXPECT_OK(kernel_launch(kernels->fill_u32, NULL, device, MIB / 4, UINT32_MAX, 0));
    EXPECT_OK(cu.CtxSynchronize());
    EXPECT_TEXT(log_capture_end(), "cannot be delivered");
    EXPECT_EQ(pages[MIB / 2 - 1], UINT8_MAX);
}
