/* Reading the list of mappings takes milliseconds beside thousands, so it is done seldom. */
#include "imports.h"
#include "pairs.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    ALIASES = 40,
    OTHER_MAPPINGS = 2000
};

static int (*next_open)(const char *, int, int);
static unsigned readings;
static long program, last_helper;

/* A slow machine ends a pause early and makes another, which must read the list anew. */
static bool begins_further_pause(void)
{
    long process = syscall(SYS_getpid), previous = last_helper;

    if (process == program)
        return false;
    last_helper = process;
    return previous && previous != process;
}

static int counting_open(const char *path, int flags, int mode)
{
    readings += !strcmp(basename(path), "maps") && !begins_further_pause();
    return next_open(path, flags, mode);
}

static void prepare(void)
{
    require_ptrace();
    fixture_context();
    program = getpid();
    EXPECT(next_open = import_redirect("open64", counting_open));
}

static unsigned readings_since(void)
{
    unsigned count = readings;

    readings = 0;
    last_helper = 0;
    return count;
}

/* The first time, the pinned block is new. */
static void check_pair(uint8_t *host, size_t size)
{
    for (int time = 0; time < 2; time++) {
        alias_range(host, size);
        EXPECT_LE(readings_since(), 2);
        unalias_range(host, size);
        EXPECT_LE(readings_since(), 2);
    }
}

TEST_ALONE(a_register_or_an_unregister_reads_it_twice_at_most)
{
    uint8_t *host = malloc(RANGE);

    test_defer(free, host);
    prepare();
    check_pair(pages_map(RANGE), RANGE);
    check_pair(pages_map_like_numpy(RANGE), RANGE);
    if (!SANITIZED)
        check_pair(host, RANGE);
}

TEST_ALONE(so_does_a_promotion)
{
    uint8_t *pages = pages_map(RANGE);

    prepare();
    fixture_register(pages, RANGE, 0);
    EXPECT_LE(readings_since(), 2);
    fixture_device_pointer(pages);
    EXPECT(is_aliased(pages));
    EXPECT_LE(readings_since(), 2);
}

static void check_all(void *ranges)
{
    for (uint32_t i = 0; i < ALIASES; i++)
        EXPECT_PATTERN(((uint8_t **)ranges)[i], RANGE, i);
}

/* They lie on both sides of the aliases, and outgrow the first room for the list. */
static void make_other_mappings(void)
{
    uint8_t *pages = pages_map(OTHER_MAPPINGS * page_size());

    for (size_t i = 0; i < OTHER_MAPPINGS; i += 2)
        EXPECT_OK(mprotect(pages + i * page_size(), page_size(), PROT_READ));
}

TEST_ALONE(a_fork_reads_it_once)
{
    uint8_t *ranges[ALIASES];

    prepare();
    for (uint32_t i = 0; i < ALIASES; i++) {
        pattern_fill(ranges[i] = pages_map(RANGE), RANGE, i);
        alias_range(ranges[i], RANGE);
    }
    make_other_mappings();
    readings_since();
    EXPECT_OK(child_finish(child_start(check_all, ranges)));
    EXPECT_EQ(readings_since(), 1);
}
