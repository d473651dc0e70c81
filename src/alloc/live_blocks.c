#include "alloc/live_blocks.h"

#include "os/lock.h"

#include <stdatomic.h>
#include <stdint.h>

enum {
    MAX_BLOCKS = 1024,
    SMALLEST_PAGE = 4096,
};

/* `start` is set last and cleared first; 0 marks a free slot. */
static struct slot {
    atomic_uintptr_t start;
    atomic_size_t length;
    _Atomic(void *) base;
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

static struct block block_in(struct slot *slot)
{
    return (struct block){(char *)slot->start, slot->length, slot->base};
}

size_t live_blocks_length(const void *memory)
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

bool live_blocks_pin(const void *start, size_t size)
{
    for (size_t i = 0, end = slots_in_use; i < end; i++)
        if (slot_pins(&slots[i], (uintptr_t)start, size))
            return true;
    return false;
}

bool live_blocks_are_full(void)
{
    return block_count == MAX_BLOCKS;
}

bool live_blocks_add(const struct block *block)
{
    HOLD(LOCK_ALLOCATIONS);
    if (live_blocks_are_full())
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

bool live_blocks_remove(const void *memory, struct block *block)
{
    HOLD(LOCK_ALLOCATIONS);
    struct slot *slot = slot_of(memory);
    if (!slot)
        return false;
    *block = block_in(slot);
    slot->start = 0;
    block_count--;
    while (slots_in_use && !slots[slots_in_use - 1].start)
        slots_in_use--;
    return true;
}

void live_blocks_visit_pinned(void (*visit)(const struct block *block))
{
    for (size_t i = 0; i < slots_in_use; i++) {
        struct block block = block_in(&slots[i]);
        if (block.start && block.base)
            visit(&block);
    }
}

void live_blocks_mark_as_copies(void)
{
    for (size_t i = 0; i < slots_in_use; i++)
        slots[i].base = NULL;
}
