#include "cli/buffer.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    MALLOC_HEADER = 16
};

bool buffer_map(struct buffer *buffer, size_t size, enum buffer_shape shape)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t offset = shape == BUFFER_WHOLE_PAGES ? 0 : MALLOC_HEADER;
    size_t pages_size = (offset + size + page - 1) / page * page;

    /* A guard page at each end keeps the kernel from joining the buffer to a neighbour. */
    char *guarded =
        mmap(NULL, pages_size + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (guarded == MAP_FAILED)
        return false;

    char *pages = mmap(guarded + page, pages_size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    if (pages == MAP_FAILED) {
        munmap(guarded, pages_size + 2 * page);
        return false;
    }
    /* As malloc does. It matters: two VMAs first written after their split never join again. */
    if (offset > 0)
        memcpy(pages, &pages_size, sizeof pages_size);
    /* NumPy ignores the result too: a kernel may have no huge pages. */
    if (shape == BUFFER_LIKE_NUMPY)
        madvise(pages + page, pages_size - page, MADV_HUGEPAGE);
    *buffer = (struct buffer){(uint32_t *)(pages + offset), size, pages, pages_size};
    return true;
}

void buffer_unmap(struct buffer *buffer)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);

    if (buffer->pages)
        munmap(buffer->pages - page, buffer->pages_size + 2 * page);
    *buffer = (struct buffer){0};
}

void pattern_fill(uint32_t *words, size_t count, uint32_t seed)
{
    for (size_t i = 0; i < count; i++, seed += PATTERN_STEP)
        words[i] = seed;
}

size_t pattern_mismatch(const uint32_t *words, size_t count, uint32_t seed)
{
    size_t i = 0;

    for (; i < count && words[i] == seed; i++)
        seed += PATTERN_STEP;
    return i;
}
