/*
 * The allocator's part in a fork. libpinshim.so calls it from its own table, since a process can
 * have only one first fork handler, and one fault handler to mend a child that runs before that.
 */
#include "alloc/driver_memory.h"
#include "alloc/for_shim.h"
#include "alloc/live_blocks.h"
#include "os/lock.h"
#include "os/pages.h"
#include "os/symbols.h"

static child_copy_fn *copy_for_child;

/*
 * A desktop's driver shares pinned pages with a child, and a program may have asked for the same
 * on a board. With a hole there, nothing reaches the parent even if the copy cannot be made.
 */
static void copy_block(const struct block *block)
{
    madvise(block->start, block->length, MADV_DONTFORK);
    copy_for_child((uintptr_t)block->start, block->length);
}

/* There was no memory for a copy. The addresses stay taken, since free() will unmap them. */
static void fill_hole(const struct block *block)
{
    uintptr_t start = (uintptr_t)block->start;

    if (!pages_are_mapped(start, start + block->length))
        (void)mmap(block->start, block->length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
                   -1, 0);
}

void pinshim_alloc_fork(enum fork_step step, child_copy_fn *copy)
{
    switch (step) {
    case FORK_PREPARE:
        lock_take(LOCK_ALLOCATIONS);
        copy_for_child = copy;
        live_blocks_visit_pinned(copy_block);
        symbols_fork(step);
        break;
    case FORK_PARENT:
        symbols_fork(step);
        lock_drop(LOCK_ALLOCATIONS);
        break;
    case FORK_CHILD:
        symbols_fork(step);
        lifecycle_start_afresh();
        live_blocks_visit_pinned(fill_hole);
        live_blocks_mark_as_copies();
        driver_memory_forked();
        break;
    }
}
