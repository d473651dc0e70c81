/* After unregistering, the memory is the program's own mapping again. */
#include "pairs.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PART (RANGE / 4)

struct flags {
    char line[256];
};

static struct flags flags_at(const void *address)
{
    FILE *file = fopen("/proc/self/smaps", "re");
    struct flags flags = {""};
    bool inside = false;

    if (!file)
        abort();
    while (fgets(flags.line, sizeof flags.line, file) &&
           !(inside && !strncmp(flags.line, "VmFlags:", strlen("VmFlags:")))) {
        char *rest;
        uintptr_t start = strtoul(flags.line, &rest, 16);
        if (*rest == '-')
            inside =
                start <= (uintptr_t)address && (uintptr_t)address < strtoul(rest + 1, NULL, 16);
    }
    fclose(file);
    return flags;
}

TEST(advice_and_locks_come_back)
{
    const char *const marks[] = {" dd", " dc", " lo", " rr"};
    uint8_t *pages = pages_map(RANGE);

    pattern_fill(pages, RANGE, 1);
    EXPECT_OK(madvise(pages, PART, MADV_DONTDUMP));
    EXPECT_OK(madvise(pages + PART, PART, MADV_DONTFORK));
    EXPECT_OK(syscall(SYS_mlock, pages + 2 * PART, PART));
    EXPECT_OK(madvise(pages + 3 * PART, PART, MADV_RANDOM));
    for (int time = 0; time < 2; time++) {
        alias_range(pages, RANGE);
        EXPECT_TEXT(flags_at(pages).line, " dd");
        unalias_range(pages, RANGE);
        for (size_t part = 0; part < COUNT_OF(marks); part++)
            for (size_t mark = 0; mark < COUNT_OF(marks); mark++)
                EXPECT_EQ(!!strstr(flags_at(pages + part * PART).line, marks[mark]), part == mark);
    }
    EXPECT_PATTERN(pages, RANGE, 1);
}

static void check_arena(size_t pairs)
{
    const size_t record = 4 * page_size() + 13616, size = 1000 * record;
    uint8_t *arena = pages_map(size);
    struct vma before = vma_at(arena);

    for (size_t pair = 0; pair < pairs; pair++) {
        uint8_t *start = arena + pair * 7 % 1000 * record;
        if (pair % 1000 == 0)
            test_deadline(60);
        /* Asking the kernel about each would take most of the time. */
        if (pair % 100) {
            EXPECT_OK(cu.MemHostRegister(start, record, CU_MEMHOSTREGISTER_DEVICEMAP));
            EXPECT_OK(cu.MemHostUnregister(start));
            continue;
        }
        alias_range(start, record);
        EXPECT_OK(child_finish(child_start(do_nothing, NULL)));
        unalias_range(start, record);
    }
    EXPECT_EQ(vma_at(arena).start, before.start);
    EXPECT_EQ(vma_at(arena).end, before.end);
}

TEST(an_untouched_arena_is_one_mapping_again)
{
    check_arena(20);
}

static void count(const struct vma *vma, void *total)
{
    (void)vma;
    ++*(size_t *)total;
}

/* The first round fills the shim's cache of blocks. */
TEST(ten_thousand_pairs_leave_no_mappings)
{
    size_t before = 0, after = 0;

    check_arena(1000);
    for_each_vma(count, &before);
    check_arena(10000);
    for_each_vma(count, &after);
    /* The second arena, and its guards. */
    EXPECT_LE(after, before + 3);
}

TEST_ALONE(no_descriptor_is_needed)
{
    uint8_t *pages = pages_map(RANGE);
    int first = dup(STDIN_FILENO);

    pattern_fill(pages, RANGE, 2);
    alias_range(pages, RANGE);
    EXPECT_OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, 64}));
    int last = first;
    for (int file; (file = dup(first)) >= 0;)
        last = file;
    EXPECT_OK(cu.MemHostUnregister(pages));
    /* Before anything could put that right later. */
    EXPECT_PATTERN(pages, RANGE, 2);
    EXPECT_OK(madvise(pages, RANGE, MADV_FREE));
    EXPECT_GE(fcntl(STDIN_FILENO, F_GETFD), 0);
    close(first);
    close(last);
}

TEST_ALONE(no_address_space_is_needed)
{
    uint8_t *pages = pages_map(RANGE);
    struct rlimit limit;

    alias_range(pages, RANGE);
    EXPECT_OK(getrlimit(RLIMIT_AS, &limit));
    EXPECT_OK(setrlimit(RLIMIT_AS, &(struct rlimit){0, limit.rlim_max}));
    CUresult result = cu.MemHostUnregister(pages);
    /* Only private pages take this. */
    int advised = madvise(pages, RANGE, MADV_FREE);
    EXPECT_OK(setrlimit(RLIMIT_AS, &limit));
    EXPECT_OK(result);
    EXPECT_OK(advised);
}

static uint8_t *outliving_pages;

/* Only private pages take this advice. */
static bool is_private(uint8_t *pages)
{
    return !madvise(pages, RANGE, MADV_FREE);
}

static void *outlive_the_main_thread(void *context)
{
    while (thread_state(getpid(), (uint32_t)getpid()) != 'Z')
        sleep_ns(MILLISECOND);
    bool fine = !cu.CtxSetCurrent(context) && !cu.MemHostUnregister(outliving_pages) &&
                is_private(outliving_pages) &&
                !cu.MemHostRegister(outliving_pages, RANGE, CU_MEMHOSTREGISTER_DEVICEMAP) &&
                !is_private(outliving_pages) && !cu.MemHostUnregister(outliving_pages) &&
                is_private(outliving_pages);
    _exit(!fine);
}

static void end_the_main_thread(void *unused)
{
    (void)unused;
    outliving_pages = pages_map(RANGE);
    alias_range(outliving_pages, RANGE);
    thread_start(outlive_the_main_thread, fixture_context());
    syscall(SYS_exit, 0);
}

TEST_ALONE(the_main_thread_may_have_ended)
{
    require_ptrace();
    EXPECT_OK(child_finish(child_start(end_the_main_thread, NULL)));
}
