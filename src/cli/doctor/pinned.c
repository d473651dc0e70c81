/* The probes of the driver's own pinned memory, which is what backs a mapped range. */
#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/clock.h"
#include "cli/doctor/doctor.h"
#include "cli/doctor/facts.h"
#include "cli/require.h"

enum {
    SPEED_ROUNDS = 5
};

struct vma {
    uintptr_t start;
    dev_t device;
    ino_t inode;
    const char *kind;
    char flags[128];
};

static struct buffer allocate_pinned(size_t size)
{
    void *block = NULL;

    require_success(client_start(NULL), "starting the GPU");
    REQUIRE_CU(MemHostAlloc, &block, size, CU_MEMHOSTALLOC_DEVICEMAP);
    pattern_fill(block, size / sizeof(uint32_t), 0);
    return (struct buffer){.words = block, .size = size};
}

static char *page_of(const void *address)
{
    return (char *)((uintptr_t)address & -(uintptr_t)sysconf(_SC_PAGESIZE));
}

/* Never the path itself, which could be personal. */
static const char *kind_of_mapping(const char *path)
{
    static const char *const kinds[] = {"dmabuf", "nvmap", "memfd", "/dev/zero", "/dev/nvidia"};

    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (strstr(path, kinds[i]))
            return kinds[i];
    return strchr(path, '/') ? "file" : "anonymous";
}

static struct vma find_vma(const void *address)
{
    FILE *smaps = fopen("/proc/self/smaps", "re");
    struct vma vma = {0};
    char line[4352];
    bool inside = false;

    while (smaps && fgets(line, sizeof line, smaps)) {
        unsigned long start, end, inode;
        unsigned high, low;
        int path = 0;
        if (sscanf(line, "%lx-%lx %*s %*x %x:%x %lu%n", &start, &end, &high, &low, &inode, &path) ==
            5) {
            inside = start <= (uintptr_t)address && (uintptr_t)address < end;
            if (inside)
                vma = (struct vma){start, makedev(high, low), inode, kind_of_mapping(line + path),
                                   ""};
        } else if (inside && sscanf(line, "VmFlags: %127[a-z ]", vma.flags) == 1) {
            vma.flags[strlen(vma.flags) - 1] = '\0';
        }
    }
    if (!vma.kind)
        give_up("pinned memory is not in /proc/self/smaps");
    fclose(smaps);
    return vma;
}

/* On kernel 4.9 every dma-buf has the same inode, so this finds candidates and no more. */
static void tell_descriptors(const struct vma *vma)
{
    DIR *descriptors = opendir("/proc/self/fd");
    long count = 0;
    long lowest = -1;

    if (!descriptors)
        return;
    for (struct dirent *entry = readdir(descriptors); entry; entry = readdir(descriptors)) {
        struct stat status;
        long number = strtol(entry->d_name, NULL, 10);
        if (entry->d_name[0] == '.' || fstat((int)number, &status) != 0 ||
            status.st_ino != vma->inode || status.st_dev != vma->device)
            continue;
        if (count++ == 0 || number < lowest)
            lowest = number;
    }
    closedir(descriptors);
    fact_tell("pinned.open_descriptors", "%ld", count);
    if (count > 0)
        fact_tell("pinned.lowest_descriptor", "%ld", lowest);
}

static void tell_fork(const struct buffer *block)
{
    int status = 0;
    pid_t child = fork();

    if (child == 0)
        _exit(msync(page_of(block->words), 1, MS_ASYNC) != 0 && errno == ENOMEM);
    if (child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status))
        fact_tell_whether("pinned.present_after_fork", WEXITSTATUS(status) == 0);
}

void probe_pinned_mapping(const char *unused)
{
    struct buffer large = allocate_pinned(LARGE_RANGE);
    struct buffer small[] = {allocate_pinned(KIB), allocate_pinned(KIB)};
    struct vma vma = find_vma(large.words);

    (void)unused;
    fact_tell_whether("pinned.same_address",
                      require_device_pointer(large.words) == client_address(large.words));
    fact_tell("pinned.mapping", "%s", vma.kind);
    fact_tell("pinned.vma_flags", "%s", vma.flags);
    fact_tell_whether("pinned.large_block_starts_vma", vma.start == (uintptr_t)large.words);
    fact_tell_whether("pinned.small_blocks_share_vma",
                      find_vma(small[0].words).start == find_vma(small[1].words).start);
    tell_descriptors(&vma);
    tell_fork(&large);
}

void probe_pinned_mremap(const char *unused)
{
    struct buffer block = allocate_pinned(LARGE_RANGE);
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    volatile uint32_t *first = (uint32_t *)page_of((char *)block.words + page);
    volatile uint32_t *second = mremap((void *)first, 0, page, MREMAP_MAYMOVE);

    (void)unused;
    fact_tell("pinned.mremap_errno", "%d", second == MAP_FAILED ? errno : 0);
    if (second != MAP_FAILED) {
        *first = ~*second;
        fact_tell_whether("pinned.mremap_shares_bytes", *second == *first);
    }
}

/* In MB/s, the best of a few rounds. */
static long copy_rate(const struct buffer *target, const struct buffer *source)
{
    double best = 0;

    for (int round = 0; round < SPEED_ROUNDS; round++) {
        double start = clock_seconds();
        memcpy(target->words, source->words, source->size);

        double rate = (double)source->size / (clock_seconds() - start);
        best = rate > best ? rate : best;
    }
    require_pattern(target, 0, "after memcpy");
    return (long)(best / 1e6) + 1;
}

void probe_pinned_speed(const char *unused)
{
    struct buffer pinned = allocate_pinned(LARGE_RANGE);
    struct buffer source = require_buffer(LARGE_RANGE, BUFFER_WHOLE_PAGES, 0);
    struct buffer target = require_buffer(LARGE_RANGE, BUFFER_WHOLE_PAGES, 1);

    (void)unused;
    fact_tell("pinned.ordinary_mb_per_s", "%ld", copy_rate(&target, &source));
    fact_tell("pinned.read_mb_per_s", "%ld", copy_rate(&target, &pinned));
    fact_tell("pinned.write_mb_per_s", "%ld", copy_rate(&pinned, &source));
}
