/*
 * The reference model of the random test. Each thread owns a few slots of memory, uses one stream
 * at a time, and keeps a plain copy of what each slot must hold. Threads share pages and the shim,
 * but no bytes, so those need no lock.
 */
#ifndef PINSHIM_COHERENCE_MODEL_H
#define PINSHIM_COHERENCE_MODEL_H

#include "support/support.h"

/* Odd, so that slots which lie end to end share words as well as pages. */
#define SLOT_SIZE (144 * KIB + 1237)

enum {
    SLOTS_PER_THREAD = 3
};

struct span {
    size_t start, end;
};

struct slot {
    uint8_t *host;
    uint8_t *expected;      /* as it will be once the stream has drained */
    bool owns_pages;        /* so it may be unmapped */
    bool shared;            /* a forked child must not write it */
    struct span registered; /* empty if it is not */
    bool read_only;         /* as it is registered: only the host may write it */
    struct span busy;       /* queued work may use these bytes */
    CUdeviceptr device;     /* of the registered start, or 0 until it is asked for */
};

struct actor {
    unsigned number;
    bool failed;
    uint64_t random, operations, done;
    const char *doing;
    const struct kernels *kernels;
    CUcontext context;
    CUstream stream, stream_for_captures;
    CUevent events[2]; /* the second is an interprocess one */
    CUdeviceptr store; /* SLOT_SIZE bytes of device memory */
    uint8_t *expected_store;
    uint32_t *flag; /* pinned, so the shim has no part in it */
    int file;       /* SLOT_SIZE bytes, for system calls */
    struct slot slots[SLOTS_PER_THREAD];
};

/* One random operation. Sets `failed` if a result differs from the model's. */
void actor_step(struct actor *actor);
/* Waits, unregisters everything, and compares every byte. */
void actor_finish(struct actor *actor);

/* The rest is for the operations themselves. */
#define REQUIRE(actor, result) actor_require(actor, __FILE__, __LINE__, #result, result)
void actor_require(struct actor *actor, const char *file, int line, const char *text, long result);

static inline size_t length(struct span span)
{
    return span.end - span.start;
}

static inline size_t pick(struct actor *actor, size_t limit)
{
    return random_below(&actor->random, limit);
}

/* Never empty. Mostly short, and often at an end, where the mirrored edges are. */
struct span pick_span(struct actor *actor, struct span within);

typedef void operation_fn(struct actor *actor, struct slot *slot);
operation_fn queue_kernel, queue_reading_kernel, queue_memset, queue_upload, queue_download,
    queue_rows, queue_copy_across, queue_callback, queue_graph, replay_graph, change_stream,
    host_write;
/* Returns the word that gets the value: the actor's own, or one in the slot. */
const void *queue_flag(struct actor *actor, struct slot *slot, uint32_t value);
CUevent record_event(struct actor *actor);
void leave_stream(struct actor *actor);
CUresult synchronize_context(void);

#endif
