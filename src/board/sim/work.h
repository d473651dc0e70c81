/*
 * One step of a stream or of a graph, with its addresses already checked, and how it is carried
 * out. A step does not change once it is queued. work_run runs without sim_lock.
 */
#ifndef PINSHIM_BOARD_SIM_WORK_H
#define PINSHIM_BOARD_SIM_WORK_H

#include "board/sim/parameters.h"

enum work_kind {
    WORK_NOTHING,
    WORK_COPY,
    WORK_FILL,
    WORK_KERNEL,
    WORK_HOST,
    WORK_VALUE,
    WORK_SHARED_COUNT,
};

/* One end of a copy. */
struct side {
    uintptr_t address; /* a device address, unless pageable */
    size_t pitch, layer_pitch;
    bool pageable, on_host;
};

struct copy {
    struct side from, to;
    size_t width, height, depth;
};

struct launch {
    const struct kernel *kernel;
    uint64_t arguments[TWIN_WORDS];
};

struct host_call {
    CUhostFn function;
    CUstreamCallback callback; /* in place of `function`; it also hears of a fault */
    CUstream stream;
    void *data;
};

/* A stream memory operation. */
struct value_access {
    uintptr_t address;
    uint64_t value;
    unsigned size, comparison;
    bool wait;
};

/* The record of an interprocess event, or a wait for one. */
struct count_access {
    struct shared_count *count;
    uint64_t record;
    bool wait;
};

struct work {
    enum work_kind kind;
    union {
        struct copy copy;
        CUDA_MEMSET_NODE_PARAMS fill;
        struct launch launch;
        struct host_call host;
        struct value_access value;
        struct count_access shared;
    };
};

/* A fault is left in the context. After one, only stream callbacks still run. */
void work_run(const struct work *work, CUcontext context);

void work_run_copy(const struct copy *copy, CUcontext context);

#endif
