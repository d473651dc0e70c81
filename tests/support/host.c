#include "host.h"

#include "harness.h"

#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

struct mapping {
    uint8_t *start;
    size_t size;
};

size_t page_size(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

static void mapping_release(void *argument)
{
    struct mapping *mapping = argument;
    munmap(mapping->start, mapping->size);
    free(mapping);
}

uint8_t *pages_map(size_t size)
{
    size_t page = page_size(), total = (size + page - 1) / page * page + 2 * page;
    uint8_t *start =
        mmap(NULL, total, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    EXPECT(start != MAP_FAILED);
    struct mapping *mapping = malloc(sizeof *mapping);
    if (!mapping)
        abort();
    *mapping = (struct mapping){start, total};
    test_defer(mapping_release, mapping);
    EXPECT_OK(mprotect(start + page, total - 2 * page, PROT_READ | PROT_WRITE));
    return start + page;
}

uint8_t *pages_map_like_numpy(size_t size)
{
    uint8_t *start = pages_map(size);
    /* As malloc's header does. Two VMAs that were first touched apart can never join again. */
    *(volatile uint8_t *)start = 0;
    if (size > page_size())
        madvise(start + page_size(), size - page_size(), MADV_HUGEPAGE);
    return start;
}

int disk_file(size_t size)
{
    static const char *const folders[] = {".", "/var/tmp", "/tmp"};
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        char path[64];
        struct statfs system;
        if (statfs(folders[i], &system) != 0 || system.f_type == TMPFS_MAGIC ||
            system.f_type == RAMFS_MAGIC)
            continue;
        snprintf(path, sizeof path, "%s/pinshim-test-XXXXXX", folders[i]);
        int file = mkstemp(path);
        if (file < 0)
            continue;
        unlink(path);
        EXPECT_OK(ftruncate(file, (off_t)size));
        return file;
    }
    test_skip("there is no writable folder on a disk");
}

/* SplitMix64. */
uint64_t random_next(uint64_t *state)
{
    uint64_t value = *state += 0x9e3779b97f4a7c15;
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return value ^ value >> 31;
}

size_t random_below(uint64_t *state, size_t limit)
{
    return random_next(state) % limit;
}

static void pattern_continue(uint8_t *bytes, size_t size, uint64_t *state)
{
    uint64_t word;
    for (; size >= sizeof word; bytes += sizeof word, size -= sizeof word) {
        word = random_next(state);
        memcpy(bytes, &word, sizeof word);
    }
    if (size) {
        word = random_next(state);
        memcpy(bytes, &word, size);
    }
}

void pattern_fill(void *bytes, size_t size, uint32_t seed)
{
    uint64_t state = seed;
    pattern_continue(bytes, size, &state);
}

void pattern_expect(const char *file, int line, const void *bytes, size_t size, uint32_t seed)
{
    uint8_t wanted[4096];
    uint64_t state = seed;
    for (size_t done = 0; done < size; done += sizeof wanted) {
        const uint8_t *seen = (const uint8_t *)bytes + done;
        size_t count = size - done < sizeof wanted ? size - done : sizeof wanted;
        pattern_continue(wanted, count, &state);
        if (memcmp(seen, wanted, count) == 0)
            continue;
        size_t at = 0;
        while (at < count - 1 && seen[at] == wanted[at])
            at++;
        test_fail(file, line, "pattern %u at %p: byte %zu (%#zx) of %zu is %#x, not %#x", seed,
                  bytes, done + at, done + at, size, seen[at], wanted[at]);
        return;
    }
}
