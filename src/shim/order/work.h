/*
 * The one door for GPU work. A caller says what kind of work it queues, which bytes of a range that
 * touches, and when the host has waited; what that means for mirrors is decided here. No lock:
 * a `struct work` lives on its caller's stack.
 */
#ifndef PINSHIM_ORDER_WORK_H
#define PINSHIM_ORDER_WORK_H

#include "shim/registry/table.h"

enum work_kind {
    WORK_PLAIN,    /* reaches the bytes that work_touches names, if any */
    WORK_KERNEL,   /* reaches any byte whose device address the program has */
    WORK_GRAPH,    /* the same, and may run the program's host functions */
    WORK_CALLBACK, /* runs one of them, wrapped by host_function.h */
    WORK_SIGNAL,   /* tells a host that makes no CUDA call, or another process, that earlier work is
                      done */
    WORK_AWAIT,    /* waits for such a signal */
    WORK_FLAG_FOR_GPU, /* may tell a running kernel that the host has written */
    WORK_FLAG,         /* may be that, or a signal */
    WORK_JOIN,         /* waits for another stream of this process */
};

/* For --reach arguments: the rescued ranges that a launch's arguments lie in, by host address. */
struct named_ranges {
    size_t count;
    struct host_span {
        uintptr_t start, end;
    } spans[16];
};

struct work {
    CUstream stream; /* never NULL */
    bool captured;
    const struct named_ranges *named; /* NULL if a kernel may reach any range */
    struct timeline *timeline;        /* for `queue`; NULL in a capture */
    bool partly_queued;               /* for `queue` to set when it fails half-way */
};

/* Asks the driver, once, whether the stream is being captured. */
static inline struct work work_on(CUstream stream)
{
    return (struct work){.stream = stream, .captured = stream_is_capturing(stream)};
}

/*
 * Whether kernels and callbacks must come through here. That starts before anything is rescued,
 * wherever a mirror could come to exist: a running kernel can be handed its address later.
 */
bool work_is_followed(void);
/* Whether any bytes are mirrored now. */
bool work_has_mirrors(void);
/* For a call that makes streams wait for others, but has no stream to queue a WORK_JOIN on. */
void work_joins_streams(void);

/* `queue` makes the driver's call. */
typedef CUresult work_fn(struct work *work, void *data);
CUresult work_submit(struct work *work, enum work_kind kind, work_fn *queue, void *data);

static inline CUresult work_queue(CUstream stream, enum work_kind kind, work_fn *queue, void *data)
{
    struct work work = work_on(stream);

    return work_submit(&work, kind, queue, data);
}

/* For `queue` to call, with the range held: before the driver's call, and after it succeeded. */
void work_touches(const struct work *work, struct range *range, size_t offset, size_t size,
                  bool writes);
CUresult work_touched(const struct work *work, struct range *range);

/* What a wait covers: one stream, one context, or work that is not known here. */
struct wait {
    CUstream stream;
    bool whole_context;
    CUcontext context; /* NULL for the current one */
    bool blocks;
};
CUresult work_wait(struct wait wait, struct original original);

/* The host may now know that some work has finished. */
void work_awaited(void);
/* Whether that would matter: the GPU may have written, or be about to, bytes that need a pull. */
bool work_has_news(void);

#endif
