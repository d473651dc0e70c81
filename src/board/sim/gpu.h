/*
 * The GPU's way to memory: device addresses, looked up when the work runs. These functions are
 * called without sim_lock, and take it to move a cursor.
 */
#ifndef PINSHIM_BOARD_SIM_GPU_H
#define PINSHIM_BOARD_SIM_GPU_H

#include "board/sim/call.h"

/* GPU and CPU may race on registered memory by design, and a GPU knows no sanitizer. */
#define ON_GPU __attribute__((no_sanitize_thread, no_sanitize_address))

enum {
    GPU_POLL_NS = 50000
};

/* Remembers the last stretch of memory found, and keeps it alive. */
struct cursor {
    CUcontext context;
    bool write;
    struct region *region;
    uintptr_t start;
    size_t size;
    char *bytes;
};

bool cursor_move(struct cursor *cursor, uintptr_t address);
void cursor_close(struct cursor *cursor);

/* The bytes at `address`, with `size` lowered to how many follow. NULL after a fault. */
static inline char *cursor_reach(struct cursor *cursor, uintptr_t address, size_t *size)
{
    if (address - cursor->start >= cursor->size && !cursor_move(cursor, address))
        return NULL;
    *size = smaller(*size, cursor->size - (address - cursor->start));
    return cursor->bytes + (address - cursor->start);
}

/* The same for up to `count` whole aligned elements. */
void *cursor_elements(struct cursor *cursor, uintptr_t address, size_t element, size_t *count);

/* One aligned element. */
void *cursor_element(struct cursor *cursor, uintptr_t address, size_t element);

uint64_t gpu_clock_ns(void);

/* Sleeps between polls. False when the work should give up: on a fault, or at unloading. */
bool gpu_pause(CUcontext context, uint64_t ns);

#endif
