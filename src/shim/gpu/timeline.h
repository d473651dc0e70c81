/*
 * The one answer to "has this GPU work finished?". Each stream with unfinished work has a timeline,
 * and each piece of work a ticket: a number from one clock for all streams. LOCK_TIMELINES guards
 * them. LOCK_POLLING is held while the driver is asked about streams that other threads own.
 *
 * Tickets pass when the program's own wait returns, or when a poll finds their stream idle. An
 * event is recorded, as a mark, only where that cannot tell: in a stream that other threads cannot
 * name, during a capture, and for an owner that must wait for its own work and no later work.
 */
#ifndef PINSHIM_GPU_TIMELINE_H
#define PINSHIM_GPU_TIMELINE_H

#include "shim/gpu/stream.h"

#include <stdatomic.h>
#include <sys/queue.h>

/* A function that is deferred. */
struct chore {
    LIST_ENTRY(chore) link;
    void (*run)(struct chore *chore);
};

/* Its memory is recycled but never freed, so a host function may keep the pointer. */
struct timeline {
    struct stream_id id;     /* its handle is NULL once the stream is destroyed */
    uint64_t queued, passed; /* tickets: the last that was given, and the last known to be done */
    unsigned submitters, examiners;
    bool busy;
    LIST_ENTRY(timeline) link;
    LIST_HEAD(, mark) marks;
    LIST_HEAD(, chore) chores;

    /* What order/ knows of the stream. All are zero at first. */
    atomic_int program_callbacks;
    atomic_uint pushes_queued, pushes_begun;
    _Atomic uint64_t push_awaited;
    atomic_bool is_non_blocking; /* as far as is known */
    atomic_bool owes_push;       /* it waits for another process, with no push behind that yet */
};

/*
 * Brackets a call that queues work on a stream that is not being captured. Beginning gives NULL if
 * memory ran out. A kernel holds no range, so it waits here while kernels are held back.
 */
struct timeline *timeline_begin(CUstream stream, bool is_kernel);
void timeline_end(struct timeline *timeline, bool is_kernel, bool queued);
void timeline_hold_kernels(void);
void timeline_release_kernels(void);

/* Within the bracket: runs the chore, under the lock, once the stream has no work left. */
void timeline_defer(struct timeline *timeline, struct chore *chore);
/* Within the bracket: marks the work so far as the owner's, in place of its earlier mark there. */
bool timeline_mark(struct timeline *timeline, const void *owner);
/* Waits for the owner's mark in one timeline, from within its bracket; or for NULL in all. */
CUresult timeline_await_mark(struct timeline *timeline, const void *owner);

unsigned timeline_busy_count(void);
static inline bool timeline_any_busy(void)
{
    return timeline_busy_count();
}
bool timeline_any(bool (*test)(const struct timeline *timeline));
/* Of the busy streams, the one that was last given work the longest ago: that ticket, or 0. */
uint64_t timeline_longest_running(void);
/* The last ticket given. Read it before a wait: only the work up to it is known to be covered. */
uint64_t timeline_clock(void);
/* Grows whenever a ticket passes. */
uint64_t timeline_progress(void);
void timeline_stream_passed(CUstream stream, uint64_t ticket);
void timeline_context_passed(CUcontext context, uint64_t ticket);

/* Asks the driver which tickets have passed. Never waits for the GPU. */
void timeline_poll(void);
/* Only once many are busy: a program need never wait in a way that passes their tickets. */
void timeline_poll_if_crowded(void);
/* Waits for everything in the context, and for the tickets of every other. Spares a capture. */
CUresult timeline_drain(CUcontext context);

/* Call before the driver's call, after which streams can no longer be asked. */
void timeline_stream_ending(CUstream stream);
bool timeline_capture_beginning(struct stream_id id);

/* Destroys the events that no timeline uses. */
void timeline_trim(CUcontext context);
/* Under LOCK_POLLING. NULL stands for every context. */
void timeline_context_ended(CUcontext context);
void timeline_stop_polling(void);

#endif
