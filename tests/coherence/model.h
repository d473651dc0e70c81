/*
 * The reference model of the random test. Each thread owns a few slots of memory and one stream,
 * and keeps a plain copy of what each slot must hold. Threads share pages and the shim, but no
 * bytes, so there is no lock.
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
    CUstream stream;
    CUevent event;
    CUdeviceptr store; /* SLOT_SIZE bytes of device memory */
    uint8_t *expected_store;
    int file; /* SLOT_SIZE bytes, for system calls */
    struct slot slots[SLOTS_PER_THREAD];
};

/* One random operation. Sets `failed` if a result differs from the model's. */
void actor_step(struct actor *actor);
/* Waits, unregisters everything, and compares every byte. */
void actor_finish(struct actor *actor);

#endif
