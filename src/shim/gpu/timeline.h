/*
 * The one answer to "has this GPU work finished?". Each stream with unfinished work or a capture
 * has a timeline, and each piece of work a ticket: a number from one clock for all streams.
 * LOCK_TIMELINES guards them. Tickets pass when the program's own wait returns, or by poll.h.
 *
 * An event is recorded, as a timeline's mark, only where the stream cannot be asked: if other
 * threads cannot name it, during a capture, and for an owner that must wait for no later work.
 */
#ifndef PINSHIM_GPU_TIMELINE_H
#define PINSHIM_GPU_TIMELINE_H

#include "shim/gpu/stream.h"

#include <stdatomic.h>
#include <sys/queue.h>

/* Runs, under the lock, once its timeline has no work left. */
struct on_drained {
    LIST_ENTRY(on_drained) link;
    void (*run)(struct on_drained *action);
};

/* Its memory is recycled but never freed, so a host function may keep the pointer. */
struct timeline {
    struct stream_id id;
    const void *owner; /* NULL for the stream's own */
    /* Tickets: the last that was given, that the mark follows, and that is known to be done. */
    _Atomic uint64_t queued, marked, passed;
    _Atomic(CUevent) mark;
    atomic_uint submitters;
    unsigned examiners, captures;
    atomic_bool stream_is_gone;
    bool busy;
    LIST_ENTRY(timeline) link, bucket_link;
    LIST_HEAD(, on_drained) on_drained;

    uint64_t user_data[6]; /* for order/; zero whenever the timeline is opened */
};

/* For anyone to read, without the lock. */
extern struct timelines {
    _Atomic uint64_t clock;    /* the last ticket given: a wait covers those from before it began */
    _Atomic uint64_t progress; /* grows whenever a ticket passes */
    atomic_uint busy, captures;
} timelines;

/*
 * Brackets a call that queues work on a stream that is not being captured. Beginning gives NULL if
 * memory ran out. A kernel takes no reference to a range that could make it wait, so it waits
 * here while timeline_hold_kernels is in force.
 */
struct timeline *timeline_begin(CUstream stream, bool is_kernel);
enum work_outcome {
    WORK_REFUSED,
    WORK_QUEUED,
    WORK_QUEUED_THEN_CAPTURED /* no event may be recorded in the stream now */
};

void timeline_end(struct timeline *timeline, bool is_kernel, enum work_outcome outcome);
/* For work of the shim's own, which stays queued whatever becomes of the bracket's call. */
void timeline_ticket(struct timeline *timeline);
void timeline_hold_kernels(void);
void timeline_release_kernels(void);
void timeline_defer(struct timeline *timeline, struct on_drained *action);

/* Within the bracket: gives the owner a timeline of the work so far, and says whether it could. */
bool timeline_branch(const struct timeline *timeline, const void *owner);
/* Counts a capture of the stream in, or out. False if memory ran out. */
bool timeline_capture(CUstream stream, bool begins);

/* Up to the ticket, in a stream or, with no handle, in a context; which may be gone with that. */
void timeline_passed(struct stream_id covered, uint64_t ticket, bool is_gone);
/* Destroys the marks that no timeline uses. */
void timeline_trim(CUcontext context);
/* Under LOCK_POLLING. NULL stands for every context. */
void timeline_context_ended(CUcontext context);

/* Whether the stream has work that is not known to be finished. */
bool timeline_is_busy(struct stream_id id);
/* A busy stream's timeline that passes the test, or NULL. */
typedef bool timeline_test_fn(const struct timeline *timeline, const void *data);
const struct timeline *timeline_any(timeline_test_fn *test, const void *data);

/* Calls `examine`, without the lock, on the unfinished ones of an owner, or for NULL on all. */
typedef CUresult examine_fn(struct timeline *timeline, void *data);
CUresult timeline_examine(const void *owner, examine_fn *examine, void *data);
/* The same for those of one stream. */
void timeline_examine_stream(CUstream stream, examine_fn *examine, void *data);
/* For `examine`. The mark is recorded in `stream`: the timeline's, or one that waits for it. */
bool timeline_mark(struct timeline *timeline, CUstream stream, uint64_t ticket);
void timeline_pass(struct timeline *timeline, uint64_t ticket);

#endif
