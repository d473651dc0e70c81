/*
 * Each stream's queue of tasks, and the threads that run them: one for every busy stream, and as in
 * a real driver a single one for the host functions of them all. Guarded by sim_lock, which a
 * thread gives up while it works or waits.
 */
#ifndef PINSHIM_BOARD_SIM_QUEUE_H
#define PINSHIM_BOARD_SIM_QUEUE_H

#include "board/common/span.h"
#include "board/sim/work.h"

struct task {
    struct task *next;
    struct task *after; /* a task of another stream that must finish first */
    struct work work;
    struct span staging; /* pages to unmap when the work is done */
    void *retained;      /* an object to release then */
    unsigned references;
    unsigned long long order;
    bool follows_copy; /* a host function, with a copy between it and the one before */
    bool done;
    uint64_t done_ns;
};

/* Whether this thread is one of those, so that a call from it comes from a host function. */
extern _Thread_local bool queue_on_worker;
extern _Atomic bool queue_stopping;

/* Queues work, in order with the legacy stream. It is then the stream's `last`. */
CUresult queue_add(CUstream stream, const struct work *work);

/* Blocks, as a real driver does, while the stream can take no more host functions behind copies. */
void queue_await_room_for_host(CUstream stream);

/* Makes the stream's later work wait for a task. */
CUresult queue_add_wait(CUstream stream, struct task *task);

/* Makes the stream wait for all of its context's work so far. */
CUresult queue_follow_context(CUstream stream);

/* Whether the stream has no work; for the legacy stream, nor any stream that it waits for. */
bool queue_idle(CUstream stream);

/* Whether the stream is empty, and only the legacy stream's rule would make new work wait. */
bool queue_held_only_by_rule(CUstream stream);

/* Waits for the stream's work so far, and gives its context's fault. */
CUresult queue_finish(CUstream stream);

/* Waits for the work so far of one context, or for NULL of all. */
void queue_drain(CUcontext context);

/* False if a thread would not stop: a host callback may never return. */
bool queue_stop_workers(void);

struct task *task_retain(struct task *task);
void task_release(struct task *task);
void task_wait(struct task *task);

#endif
