#include "alloc/live.h"

#include <stdatomic.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

enum {
    MAX_BLOCKS = 1024,
    SMALLEST_PAGE = 4096,
};

/* `start` is set last and cleared first; 0 marks a free slot. */
static struct slot {
    atomic_uintptr_t start;
    atomic_size_t length;
    _Atomic(void *) base;
    void *snapshot;
} slots[MAX_BLOCKS];

static atomic_size_t slots_in_use, block_count;

static struct slot *slot_of(const void *memory)
{
    /* Nearly every ordinary pointer fails this test, which keeps free() cheap. */
    if (!memory || (uintptr_t)memory % SMALLEST_PAGE)
        return NULL;
    for (size_t i = 0, end = slots_in_use; i < end; i++)
        if (slots[i].start == (uintptr_t)memory)
            return &slots[i];
    return NULL;
}

size_t live_length(const void *memory)
{
    struct slot *slot = slot_of(memory);
    return slot ? slot->length : 0;
}

static bool slot_pins(struct slot *slot, uintptr_t address, size_t size)
{
    uintptr_t start = slot->start;
    size_t length = slot->length, offset = address - start;
    return start && offset < length && size <= length - offset && slot->base &&
           slot->start == start;
}

bool live_is_pinned(const void *start, size_t size)
{
    for (size_t i = 0, end = slots_in_use; i < end; i++)
        if (slot_pins(&slots[i], (uintptr_t)start, size))
            return true;
    return false;
}

bool live_is_full(void)
{
    return block_count == MAX_BLOCKS;
}

bool live_add(const struct block *block)
{
    if (live_is_full())
        return false;
    size_t i = 0;
    while (slots[i].start)
        i++;
    slots[i].length = block->length;
    slots[i].base = block->base;
    slots[i].start = (uintptr_t)block->start;
    if (i >= slots_in_use)
        slots_in_use = i + 1;
    block_count++;
    return true;
}

static void drop_snapshot(struct slot *slot)
{
    if (slot->snapshot)
        munmap(slot->snapshot, slot->length);
    slot->snapshot = NULL;
}

bool live_remove(const void *memory, struct block *block)
{
    struct slot *slot = slot_of(memory);
    if (!slot)
        return false;
    *block = (struct block){(char *)slot->start, slot->length, slot->base};
    slot->start = 0;
    drop_snapshot(slot);
    block_count--;
    while (slots_in_use && !slots[slots_in_use - 1].start)
        slots_in_use--;
    return true;
}

static void for_each_pinned(void (*visit)(struct slot *))
{
    for (size_t i = 0; i < slots_in_use; i++)
        if (slots[i].start && slots[i].base)
            visit(&slots[i]);
}

/* The child is too late to copy: on Tegra it has a hole, and elsewhere the parent writes on. */
static void take_snapshot(struct slot *slot)
{
    void *copy =
        mmap(NULL, slot->length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (copy != MAP_FAILED)
        slot->snapshot = memcpy(copy, (void *)slot->start, slot->length);
}

/* With no memory for a copy, a fault in the child is better than a write to the parent's data. */
static void install_snapshot(struct slot *slot)
{
    void *start = (void *)slot->start;
    size_t length = slot->length;
    if (!slot->snapshot ||
        mremap(slot->snapshot, length, length, MREMAP_MAYMOVE | MREMAP_FIXED, start) != start)
        (void)mmap(start, length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    slot->snapshot = NULL;
    slot->base = NULL;
}

void live_before_fork(void)
{
    for_each_pinned(take_snapshot);
}

void live_after_fork_in_parent(void)
{
    for_each_pinned(drop_snapshot);
}

void live_after_fork_in_child(void)
{
    for_each_pinned(install_snapshot);
}
