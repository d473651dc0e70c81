/*
 * A writer that notices lost writes: it keeps a counter in each of many words across a mapping,
 * and checks that each still holds what it last stored. Only its own thread touches it until it
 * is stopped, but for the words marked as shared.
 */
#ifndef PINSHIM_COHERENCE_WRITER_H
#define PINSHIM_COHERENCE_WRITER_H

#include "buffer.h"
#include "process.h"

struct writer {
    uint8_t *pages;
    size_t size;
    unsigned habits;
    bool running;
    CUstream stream;
    CUdeviceptr word;
    pthread_t thread;
    uint32_t lost;
    uint32_t passes, stop; /* shared */
};

/* Covers the buffer's whole mapping, margins and all. It lasts until the case ends. */
struct writer *writer_create(const struct buffer *buffer);
/* Steps every counter once. Safe in a signal handler. */
void writer_pass(struct writer *writer);

enum writer_habits {
    WRITER_PLAIN = 0,
    WRITER_BLOCKS_SIGNALS = 1 << 0,
    WRITER_LAUNCHES = 1 << 1,
};

/* Runs passes on a thread of its own. Returns once the first is done. */
struct writer *writer_start(const struct buffer *buffer, unsigned habits);
/* Stops that thread if there is one, and fails the case if any write was lost. */
void writer_finish(struct writer *writer);

/* Registers, launches, waits and unregisters a few times, with and without DEVICEMAP. */
void register_repeatedly(struct buffer *buffer);

#endif
