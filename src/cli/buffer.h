/*
 * Host buffers of the shapes that programs register, and the pattern that the tools fill them
 * with. No state is kept here, so no lock.
 */
#ifndef PINSHIM_CLI_BUFFER_H
#define PINSHIM_CLI_BUFFER_H

#include "os/basics.h"
#include "util/size.h"

/* Word i of a pattern is seed + i * PATTERN_STEP, so adding to every word adds to the seed. */
#define PATTERN_STEP 0x9E3779B1u

enum buffer_shape {
    BUFFER_WHOLE_PAGES,
    /* Starts 16 bytes into a page, as a large block from malloc does. */
    BUFFER_LIKE_MALLOC,
    /* The same, with huge-page advice from the second page on, which makes it two VMAs. */
    BUFFER_LIKE_NUMPY,
};

struct buffer {
    uint32_t *words;
    size_t size;
    /* The pages that hold the buffer. */
    char *pages;
    size_t pages_size;
};

/* The buffer gets VMAs of its own. False, with errno set, if there is no memory. */
bool buffer_map(struct buffer *buffer, size_t size, enum buffer_shape shape);
void buffer_unmap(struct buffer *buffer);

static inline size_t buffer_count(const struct buffer *buffer)
{
    return buffer->size / sizeof(uint32_t);
}

void pattern_fill(uint32_t *words, size_t count, uint32_t seed);

/* The index of the first word that is not the pattern's, or count if all are. */
size_t pattern_mismatch(const uint32_t *words, size_t count, uint32_t seed);

#endif
