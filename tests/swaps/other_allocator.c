/* The program has an allocator of its own, whose headers are those of glibc's mapped buffers. */
#include "buffer.h"
#include "pairs.h"

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define PUBLIC __attribute__((visibility("default")))
#define GRAIN (64 * KIB)

/* Nothing is ever freed. */
PUBLIC void *memalign(size_t alignment, size_t size)
{
    size_t lead = alignment < 16 ? 16 : alignment;
    size_t total = (lead + size + GRAIN - 1) / GRAIN * GRAIN;
    char *pages = mmap(NULL, total, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (pages == MAP_FAILED)
        return NULL;
    char *buffer = pages + lead - (uintptr_t)pages % lead;
    size_t *header = (size_t *)buffer - 2;
    header[0] = (size_t)((char *)header - pages);
    header[1] = (total - header[0]) | 2;
    return buffer;
}

PUBLIC void *malloc(size_t size)
{
    return memalign(16, size);
}

PUBLIC void *aligned_alloc(size_t alignment, size_t size)
{
    return memalign(alignment, size);
}

PUBLIC int posix_memalign(void **memptr, size_t alignment, size_t size)
{
    return (*memptr = memalign(alignment, size)) ? 0 : ENOMEM;
}

PUBLIC void *calloc(size_t nmemb, size_t size)
{
    return memalign(16, nmemb * size);
}

PUBLIC size_t malloc_usable_size(void *ptr)
{
    return ptr ? ((size_t *)ptr)[-1] - 2 - 16 : 0;
}

PUBLIC void *realloc(void *ptr, size_t size)
{
    size_t had = malloc_usable_size(ptr);
    void *larger = size <= had ? ptr : memalign(16, size);

    return ptr && larger && larger != ptr ? memcpy(larger, ptr, had) : larger;
}

PUBLIC void free(void *ptr)
{
    (void)ptr;
}

TEST(its_edge_pages_are_left_alone)
{
    struct buffer buffer = {.host = malloc(RANGE - 1000), .size = RANGE - 1000};

    require_ptrace();
    fixture_kernels();
    buffer_register(&buffer, CU_MEMHOSTREGISTER_DEVICEMAP);
    EXPECT(!is_aliased(buffer.host) && !is_aliased(buffer.host + buffer.size - 1));
    buffer_fill_by_gpu(&buffer, 1);
    EXPECT_PATTERN(buffer.host, buffer.size, 1);
}
