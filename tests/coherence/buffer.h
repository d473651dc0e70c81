/*
 * The shapes of host memory that the shim backs in different ways, so that one check can run on
 * each. A buffer belongs to the case's thread; there is no lock.
 */
#ifndef PINSHIM_COHERENCE_BUFFER_H
#define PINSHIM_COHERENCE_BUFFER_H

#include "support/support.h"

/* Whole pages of any size up to 64 KiB, and above the ceiling of the setups that chunk. */
#define BUFFER_BODY (320 * KIB)

enum shape {
    SHAPE_SMALL = 1 << 0,   /* part of one page */
    SHAPE_ALIGNED = 1 << 1, /* whole private pages */
    SHAPE_RAGGED = 1 << 2,  /* partial pages at both ends, and two VMAs as in a NumPy array */
    SHAPE_SHARED = 1 << 3,  /* a shared mapping of a memory file */
    SHAPE_FILE = 1 << 4,    /* a private mapping of one */

    SHAPES_PRIVATE = SHAPE_SMALL | SHAPE_ALIGNED | SHAPE_RAGGED,
    SHAPES_ALL = SHAPES_PRIVATE | SHAPE_SHARED | SHAPE_FILE,
};

struct buffer {
    const char *name;
    uint8_t *host; /* start and size are multiples of 8 */
    size_t size;
    uint8_t *pages; /* the mapping around it */
    size_t pages_size;
    int file; /* or -1 */
    CUdeviceptr device;
};

/* Not registered yet. The mapping holds BUFFER_SEED's pattern, and lasts until the case ends. */
#define BUFFER_SEED 0xb0ff
struct buffer buffer_create(enum shape shape);

/* Without DEVICEMAP, `device` stays 0 until buffer_get_device(), which may change the strategy. */
void buffer_register(struct buffer *buffer, unsigned flags);
void buffer_get_device(struct buffer *buffer);
void buffer_unregister(struct buffer *buffer);

/* The bytes of the mapping before and after the buffer are as they were made. */
void buffer_expect_margins(const struct buffer *buffer);

/* Calls `check` on a new buffer of each shape, with the primary context current. */
void for_each_shape(unsigned shapes, void (*check)(struct buffer *));
/* The same between registering with `flags` and unregistering; then checks the margins. */
void for_each_registered(unsigned shapes, unsigned flags, void (*check)(struct buffer *));

/* Writes a pattern by the GPU, through the device address, and waits for it. */
void buffer_fill_by_gpu(const struct buffer *buffer, uint32_t seed);
/* Reads through the device address. */
void buffer_expect_on_gpu(const struct buffer *buffer, uint32_t seed);

/* words[i] = first + i, which is what the fill kernel writes with a step of 1. */
void ramp_fill(void *words, size_t size, uint32_t first);
/* How many words differ from that. */
size_t ramp_errors(const void *words, size_t size, uint32_t first);

/* A file of this size in memory. The caller closes it. */
int memory_file(size_t size);

#endif
