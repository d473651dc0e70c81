#include "alloc/pinned_heap.h"

#include "alloc/caller.h"
#include "alloc/driver_memory.h"
#include "alloc/freed_blocks.h"
#include "alloc/helper.h"
#include "alloc/live_blocks.h"
#include "alloc/next.h"
#include "os/lock.h"
#include "os/pages.h"
#include "os/symbols.h"
#include "util/options.h"

#include <errno.h>

/* What the program's thread gets back when it leaves this library. */
struct thread_state {
    int error, cancel_state;
    bool ordinary_only;
};

static struct settings options;

static struct thread_state enter(void)
{
    struct thread_state state = {errno, cancellation_defer(), helper_ordinary_only};
    helper_ordinary_only = true;
    return state;
}

static void leave(struct thread_state state)
{
    helper_ordinary_only = state.ordinary_only;
    cancellation_restore(&state.cancel_state);
    errno = state.error;
}

static void retire(const struct block *block)
{
    if (!block->base)
        pages_unmap((uintptr_t)block->start, block->length);
    else if (freed_blocks_put(block))
        helper_release_excess();
}

static void *allocate(size_t alignment, size_t size)
{
    struct block_shape shape = {page_up(size), max_size(alignment, page_size())};
    struct block block;

    if (!shape.length || !(freed_blocks_take(shape, &block) || helper_allocate(shape, &block)))
        return NULL;
    if (live_blocks_add(&block))
        return block.start;
    retire(&block);
    return NULL;
}

void *pinned_heap_allocate(size_t alignment, size_t size, const void *return_address)
{
    bool is_power_of_two = alignment && !(alignment & (alignment - 1));
    if (!size_list_has(&options.same_address_sizes, size) || !is_power_of_two ||
        helper_ordinary_only || live_blocks_are_full() || caller_is_runtime(return_address))
        return NULL;

    struct thread_state state = enter();
    bool wanted = driver_memory_is_in_reach() && !caller_may_hold_locks();
    void *memory = wanted ? allocate(alignment, size) : NULL;
    leave(state);
    return memory;
}

void pinned_heap_free(void *memory)
{
    struct thread_state state = enter();
    struct block block;

    if (live_blocks_remove(memory, &block))
        retire(&block);
    leave(state);
}

/* No size is listed until this has run, so earlier allocations are ordinary. */
__attribute__((constructor)) static void start(void)
{
    struct thread_state state = enter();

    next(); /* later, its lookup could clear a pending dlerror, or wait for the loader */
    /* Without the shim, nothing could register the blocks or carry them through a fork. */
    if (symbols_in_library("libpinshim.so", "cuMemHostRegister_v2")) {
        caller_prepare();
        options_read(&options, NULL);
    }
    if (options.same_address_early)
        driver_memory_start_early();
    leave(state);
}
