#include "board/common/pinned.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/queue.h>
#include <sys/syscall.h>

#include "board/common/nvmap.h"
#include "board/common/profile.h"
#include "board/common/util.h"

#define SHARED_BLOCK (2 * MIB)
#define UNIT ((size_t)512)
#define UNITS (SHARED_BLOCK / UNIT)
#define FIRST_DESCRIPTOR 1024
#define MEMFD_CLOEXEC 1U

struct pinned_block {
    LIST_ENTRY(pinned_block) link;
    const void *owner;
    char *host, *view;
    size_t size;
    int descriptor;
    bool shared;
    size_t free_units;
    char taken[]; /* one per unit, in a shared block */
};

static LIST_HEAD(, pinned_block) shared_blocks;
static bool keep_mappings;

static int memfd_of_size(size_t size)
{
    int descriptor = (int)syscall(SYS_memfd_create, PINNED_MEMFD_NAME, MEMFD_CLOEXEC);
    if (descriptor < 0 || ftruncate(descriptor, (off_t)size) == 0)
        return descriptor;
    close(descriptor);
    return -1;
}

static int open_pages(size_t size)
{
    int descriptor = board.has_module ? nvmap_create(size) : memfd_of_size(size);
    int high = fcntl(descriptor, F_DUPFD_CLOEXEC, FIRST_DESCRIPTOR);
    if (high < 0)
        return descriptor;
    close(descriptor);
    return high;
}

static char *map_pages(const struct pinned_block *block, bool inherited)
{
    char *pages = mmap(NULL, block->size, PROT_READ | PROT_WRITE, MAP_SHARED, block->descriptor, 0);
    if (pages == MAP_FAILED)
        return NULL;
    if (!inherited) {
        madvise(pages, block->size, MADV_DONTFORK);
        madvise(pages, block->size, MADV_DONTDUMP);
    }
    return pages;
}

static void block_free(struct pinned_block *block)
{
    if (block->shared)
        LIST_REMOVE(block, link);
    if (block->host && !keep_mappings)
        munmap(block->host, block->size);
    if (block->view)
        munmap(block->view, block->size);
    if (block->descriptor >= 0)
        close(block->descriptor);
    free(block);
}

static struct pinned_block *block_new(size_t size, const void *owner, bool shared)
{
    struct pinned_block *block = calloc(1, sizeof *block + (shared ? UNITS : 0));
    if (!block)
        return NULL;
    block->owner = owner;
    block->size = size;
    block->descriptor = open_pages(size);
    block->view = map_pages(block, false);
    /* Only the CPU's way to the pages is uncached, not the GPU's. */
    if (board.uncached)
        ioctl(block->descriptor, NVMAP_MODEL_SET_MODE, NVMAP_MODEL_UNCACHED);
    block->host = map_pages(block, board.alias == ALIAS_MREMAP);
    if (!block->host || !block->view) {
        block_free(block);
        return NULL;
    }
    if (board.alias != ALIAS_DESCRIPTOR) {
        close(block->descriptor);
        block->descriptor = -1;
    }
    block->shared = shared;
    block->free_units = UNITS;
    if (shared)
        LIST_INSERT_HEAD(&shared_blocks, block, link);
    return block;
}

static size_t units_for(size_t size)
{
    return round_up(size, UNIT) / UNIT;
}

static bool place_in(struct pinned_block *block, size_t size, struct pinned *pinned)
{
    size_t units = units_for(size), run = 0;
    if (block->free_units < units)
        return false;
    for (size_t unit = 0; unit < UNITS; unit++) {
        run = block->taken[unit] ? 0 : run + 1;
        if (run == units) {
            size_t first = unit + 1 - units;
            memset(block->taken + first, 1, units);
            block->free_units -= units;
            *pinned = (struct pinned){block, block->host + first * UNIT, block->view + first * UNIT,
                                      size};
            return true;
        }
    }
    return false;
}

static bool allocate_small(struct pinned *pinned, size_t size, const void *owner)
{
    struct pinned_block *block;
    LIST_FOREACH (block, &shared_blocks, link)
        if (block->owner == owner && place_in(block, size, pinned))
            return true;
    block = block_new(SHARED_BLOCK, owner, true);
    return block && place_in(block, size, pinned);
}

bool pinned_allocate(struct pinned *pinned, size_t size, const void *owner)
{
    if (size <= SHARED_BLOCK / 2)
        return allocate_small(pinned, size, owner);
    /* A memfd of any size can be mapped, but no driver pins more than the machine has. */
    if (size / page_size() > (size_t)sysconf(_SC_PHYS_PAGES))
        return false;
    struct pinned_block *block = block_new(round_up(size, page_size()), owner, false);
    if (block)
        *pinned = (struct pinned){block, block->host, block->view, size};
    return block != NULL;
}

struct span pinned_mapping(const struct pinned *pinned)
{
    return (struct span){(uintptr_t)pinned->block->host, pinned->block->size};
}

void pinned_free(const struct pinned *pinned)
{
    struct pinned_block *block = pinned->block;
    if (block->shared) {
        size_t units = units_for(pinned->size);
        memset(block->taken + (size_t)(pinned->host - block->host) / UNIT, 0, units);
        block->free_units += units;
    }
    if (block->free_units == UNITS)
        block_free(block);
}

void pinned_keep_mappings(void)
{
    keep_mappings = true;
}
