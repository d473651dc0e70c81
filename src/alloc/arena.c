#include "alloc/arena.h"

#include <errno.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>

static char space[16 * 1024];
static atomic_size_t used;

bool arena_holds(const void *memory)
{
    return (uintptr_t)memory - (uintptr_t)space < sizeof space;
}

static void *refuse(void)
{
    errno = ENOMEM;
    return NULL;
}

/* Each allocation's size is kept in the word before it. */
static void *arena_memalign(size_t alignment, size_t size)
{
    if (alignment < alignof(max_align_t))
        alignment = alignof(max_align_t);
    if (size > sizeof space || alignment > sizeof space)
        return refuse();

    size_t needed = sizeof size + alignment + size;
    size_t offset = atomic_fetch_add(&used, needed);
    if (offset + needed > sizeof space)
        return refuse();

    char *memory = space + offset + sizeof size;
    memory += -(uintptr_t)memory & (alignment - 1);
    memcpy(memory - sizeof size, &size, sizeof size);
    return memory;
}

static void *arena_malloc(size_t size)
{
    return arena_memalign(1, size);
}

static void *arena_calloc(size_t count, size_t size)
{
    size_t total;
    return __builtin_mul_overflow(count, size, &total) ? refuse() : arena_malloc(total);
}

/* The hooks move arena memory themselves, and no other memory exists yet. */
static void *arena_realloc(void *memory, size_t size)
{
    return memory ? refuse() : arena_malloc(size);
}

static int arena_posix_memalign(void **result, size_t alignment, size_t size)
{
    *result = arena_memalign(alignment, size);
    return *result ? 0 : ENOMEM;
}

static void arena_free(void *memory)
{
    (void)memory;
}

static size_t arena_usable_size(void *memory)
{
    size_t size = 0;
    if (arena_holds(memory))
        memcpy(&size, (char *)memory - sizeof size, sizeof size);
    return size;
}

const struct allocator arena = {
    .malloc = arena_malloc,
    .calloc = arena_calloc,
    .realloc = arena_realloc,
    .memalign = arena_memalign,
    .aligned_alloc = arena_memalign,
    .posix_memalign = arena_posix_memalign,
    .free = arena_free,
    .usable_size = arena_usable_size,
};
