/* The exports. Each tries for pinned memory, and otherwise forwards the call as it came. */
#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "alloc/arena.h"
#include "alloc/for_shim.h"
#include "alloc/live_blocks.h"
#include "alloc/next.h"
#include "alloc/pinned_heap.h"

#define EXPORT __attribute__((visibility("default")))
#define CALLER __builtin_extract_return_addr(__builtin_return_address(0))

static size_t usable_size(void *memory)
{
    size_t length = live_blocks_length(memory);
    if (length)
        return length;
    return (arena_holds(memory) ? &arena : next())->usable_size(memory);
}

static void release(void *memory)
{
    if (live_blocks_length(memory))
        pinned_heap_free(memory);
    else if (!arena_holds(memory))
        next()->free(memory);
}

static void *move_into(void *moved, size_t size, void *memory)
{
    if (moved && memory) {
        size_t old_size = usable_size(memory);
        memcpy(moved, memory, size < old_size ? size : old_size);
        release(memory);
    }
    return moved;
}

static void *resize(void *memory, size_t size, const void *caller)
{
    size_t length = live_blocks_length(memory);
    if (length && size <= length && length - size < (size_t)getpagesize())
        return memory;

    void *pinned = pinned_heap_allocate(1, size, caller);
    if (pinned)
        return move_into(pinned, size, memory);
    if (!length && !arena_holds(memory))
        return next()->realloc(memory, size);
    if (size)
        return move_into(next()->malloc(size), size, memory);
    release(memory);
    return NULL;
}

static void *allocate_aligned(size_t alignment, size_t size, const void *caller)
{
    void *pinned = pinned_heap_allocate(alignment, size, caller);
    return pinned ? pinned : next()->memalign(alignment, size);
}

static void *too_large(void)
{
    errno = ENOMEM;
    return NULL;
}

EXPORT void *malloc(size_t size)
{
    void *pinned = pinned_heap_allocate(1, size, CALLER);
    return pinned ? pinned : next()->malloc(size);
}

EXPORT void *calloc(size_t nmemb, size_t size)
{
    size_t total;
    void *pinned = NULL;
    if (!__builtin_mul_overflow(nmemb, size, &total))
        pinned = pinned_heap_allocate(1, total, CALLER);
    return pinned ? memset(pinned, 0, total) : next()->calloc(nmemb, size);
}

EXPORT void *realloc(void *ptr, size_t size)
{
    return resize(ptr, size, CALLER);
}

EXPORT void *reallocarray(void *ptr, size_t nmemb, size_t size)
{
    size_t total;
    return __builtin_mul_overflow(nmemb, size, &total) ? too_large() : resize(ptr, total, CALLER);
}

EXPORT int posix_memalign(void **memptr, size_t alignment, size_t size)
{
    void *pinned =
        alignment >= sizeof(void *) ? pinned_heap_allocate(alignment, size, CALLER) : NULL;
    if (!pinned)
        return next()->posix_memalign(memptr, alignment, size);
    *memptr = pinned;
    return 0;
}

EXPORT void *aligned_alloc(size_t alignment, size_t size)
{
    void *pinned = pinned_heap_allocate(alignment, size, CALLER);
    return pinned ? pinned : next()->aligned_alloc(alignment, size);
}

EXPORT void *memalign(size_t alignment, size_t size)
{
    return allocate_aligned(alignment, size, CALLER);
}

/* Not every allocator has the next two, and libc's would return memory that it cannot free. */
EXPORT void *valloc(size_t size)
{
    return allocate_aligned(getpagesize(), size, CALLER);
}

EXPORT void *pvalloc(size_t size)
{
    size_t page = getpagesize(), padded;
    if (__builtin_add_overflow(size, page - 1, &padded))
        return too_large();
    void *pinned = pinned_heap_allocate(page, size, CALLER);
    return pinned ? pinned : next()->memalign(page, padded & -page);
}

EXPORT void free(void *ptr)
{
    release(ptr);
}

EXPORT size_t malloc_usable_size(void *ptr)
{
    return usable_size(ptr);
}

bool pinshim_born_pinned(const void *start, size_t size)
{
    return live_blocks_pin(start, size);
}
