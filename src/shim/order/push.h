/*
 * Sees to it that the host's changes are pushed before a kernel runs, once for many launches.
 *
 * A large push runs in a host function on a stream of the shim's own, and the kernel's stream waits
 * for it. Every launch that finds one which has not begun, on whichever stream, needs no other.
 * The driver runs all host functions on one thread, where a callback of the program's may wait for
 * that very kernel. So no push is queued while such a callback is, and one that comes later waits
 * for the pushes: which is harmless, because they wait for nothing.
 *
 * LOCK_PUSH_QUEUE guards the stream, and keeps callbacks and pushes from passing each other.
 */
#ifndef PINSHIM_ORDER_PUSH_H
#define PINSHIM_ORDER_PUSH_H

#include "shim/order/work.h"

/* Call both within the timeline's bracket, before the driver's call. */
void push_for_kernel(struct timeline *timeline, const struct named_ranges *named);
/* Counts it in `program_callbacks`, until the wrapper takes it off or the stream runs dry. */
void push_make_way_for_callback(struct timeline *timeline);

void push_host_has_waited(void);

/* The context may end: finishes the pushes that others wait for, and destroys the stream. */
void push_leave_context(CUcontext context);
/* NULL stands for every context. */
void push_context_ended(CUcontext context);

#endif
