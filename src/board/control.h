/*
 * What the simulated driver exports for tests, beside the CUDA calls. Find these with dlsym on
 * the driver's handle. Any thread may call them.
 */
#ifndef PINSHIM_BOARD_CONTROL_H
#define PINSHIM_BOARD_CONTROL_H

#include <stdbool.h>

/*
 * The simulator's answer to what it cannot do: CUDA_ERROR_UNKNOWN. No board refuses a registration
 * with it, so a test that expects the board's refusal cannot pass by mistake.
 */
#define NOT_SIMULATED 999

/*
 * Makes the nth call from now return `code` (0 means OUT_OF_MEMORY) and do nothing. `name` is a
 * base name such as "cuMemHostRegister", or "*" for any call but the lookups of symbols and of
 * error texts. An nth of 0 disarms.
 */
void pinshim_board_fail(const char *name, long nth, int code);

/* Whether the failure that was last armed has happened. */
bool pinshim_board_failed(void);

/*
 * Calls so far, for a base name or "*". What is live now, for "pinned_bytes" and "pinned_blocks"
 * (cuMemHostAlloc allocations), "registrations", "registered_bytes", "events" and "streams".
 * For "host_operands", the copies, memsets and memory operations so far that gave a host address
 * where a device address was due. For "dead_pushes", the times that a context was made current
 * after its end, which a real driver need not survive. -1 for any other word.
 */
long long pinshim_board_count(const char *what);

/*
 * Plays the other side of graphics and EGL calls, external semaphores and shared events. Its two
 * functions run in stream order, as host functions do. The calls' other handles are not looked at.
 */
struct board_peer {
    void (*is_signalled)(void *data); /* it may now read what earlier work has written */
    void (*is_awaited)(void *data);   /* later work must see what it writes here */
    void *data;
};
void pinshim_board_peer(struct board_peer played);

#endif
