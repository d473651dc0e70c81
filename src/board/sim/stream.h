/* Streams, and the choice between queueing work and capturing it. Guarded by sim_lock. */
#ifndef PINSHIM_BOARD_SIM_STREAM_H
#define PINSHIM_BOARD_SIM_STREAM_H

#include "board/sim/graph.h"

struct CUstream_st {
    struct object object;
    unsigned flags;
    int priority;
    unsigned long long id;
    bool legacy;
    unsigned long long thread; /* the owner of a per-thread stream */
    LIST_ENTRY(CUstream_st) default_link;

    struct task *first, *last;
    TAILQ_ENTRY(CUstream_st) busy_link;
    bool served;
    bool leads;            /* all later work in its context waits for it */
    bool copied;           /* since its last host function */
    unsigned after_copies; /* unfinished tasks with `follows_copy` */

    struct capture *capture;
    LIST_ENTRY(CUstream_st) capture_link;
    struct node_list frontier; /* what the next captured node depends on */
};

static inline bool stream_blocks(CUstream stream)
{
    return !(stream->flags & CU_STREAM_NON_BLOCKING);
}

/* A number for the calling thread that no later thread will have. */
unsigned long long thread_number(void);

/* Turns a handle from the program, special ones too, into a stream of a sound context. */
CUresult stream_resolve(CUstream *stream);

/* The same for a stream that is about to get work, which a capture may forbid. */
CUresult stream_open(CUstream *stream);

/* The same for a call that cannot be captured, and spoils a capture that it meets. */
CUresult stream_open_outside_capture(CUstream *stream);

/* Queues the step on an open stream, or adds it to the stream's capture. */
CUresult stream_submit(CUstream stream, const struct step *step);

CUresult stream_create(CUstream *result, unsigned flags, int priority);
CUresult stream_destroy(CUstream stream);
CUresult stream_query(CUstream stream);
CUresult stream_synchronize(CUstream stream);
CUresult stream_get_context(CUstream stream, CUcontext *context, CUgreenCtx *green);
CUresult stream_get_device(CUstream stream, CUdevice *device);
CUresult stream_get_flags(CUstream stream, unsigned *flags);
CUresult stream_get_priority(CUstream stream, int *priority);
CUresult stream_get_id(CUstream stream, unsigned long long *id);
CUresult stream_priority_range(int *least, int *greatest);
CUresult stream_add_callback(CUstream stream, CUstreamCallback callback, void *data,
                             unsigned flags);
CUresult stream_add_host_function(CUstream stream, CUhostFn function, void *data);
CUresult stream_add_value(CUstream stream, int operation, CUdeviceptr address, uint64_t value,
                          unsigned flags);
CUresult stream_add_values(CUstream stream, unsigned count, CUstreamBatchMemOpParams *operations,
                           unsigned flags);

#endif
