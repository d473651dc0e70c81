/*
 * What the benchmark's worker measures: a subject is some memory, prepared in one way, and an
 * operation is one measurement on it. Only the worker's main thread changes a subject, so no lock.
 */
#ifndef PINSHIM_BENCH_SUBJECT_H
#define PINSHIM_BENCH_SUBJECT_H

#include <pthread.h>

#include "cli/require.h"

/* How the memory reaches the GPU. */
enum access {
    ACCESS_NONE,       /* not registered */
    ACCESS_REGISTERED, /* registered for copies */
    ACCESS_MAPPED,     /* registered with DEVICEMAP, and every device pointer asked for */
    ACCESS_UNASKED,    /* the same, but none asked for; kernels use a small pinned block */
    ACCESS_STAGED,     /* not registered; memcpy moves it through a pinned block */
    ACCESS_PINNED,     /* from cuMemHostAlloc */
};

enum shape {
    SHAPE_PAGES = BUFFER_WHOLE_PAGES,
    SHAPE_EDGES = BUFFER_LIKE_MALLOC, /* with partial pages at its ends, which the shim mirrors */
    SHAPE_NUMPY = BUFFER_LIKE_NUMPY,
    SHAPE_MALLOC,
    SHAPE_SHARED, /* whole pages of shared memory, which the shim can only mirror */
};

struct subject {
    enum access access;
    /* Each is registered alone, and holds the pattern that starts with `seed` plus its index. */
    struct buffer *ranges;
    size_t range_count;
    uint32_t seed;
    /* An operation has written something else than that pattern, and has checked it itself. */
    bool overwritten;
    /* The pinned block of ACCESS_UNASKED, ACCESS_STAGED and ACCESS_PINNED. */
    void *block;
    /* Where kernels find the first range, or the block. */
    CUdeviceptr mapped;
    /* See subject_device_memory(). */
    CUdeviceptr device;
};

struct gpu {
    CUcontext context;
    CUstream stream;
    struct kernels kernels;
};

extern struct gpu gpu;

/* Queues one thread that stores `value` at `word`. */
void gpu_queue_store(CUdeviceptr word, uint32_t value);

/* Runs one thread that stores `value` at `word`, and waits for it. */
void gpu_store(CUdeviceptr word, uint32_t value);

/* Gets the GPU to switch to this process, which takes longer than many operations do. */
void gpu_wake(void);

/* Starts the GPU too. Returns the result of the first registration that failed. */
CUresult subject_open(struct subject *subject, enum access access, enum shape shape,
                      size_t range_size, size_t range_count);
void subject_close(struct subject *subject);

/* Writes a new pattern into every range. */
void subject_refill(struct subject *subject);
void subject_check(const struct subject *subject, const char *when);

/* Zeroed device memory, as large as all the ranges together. */
CUdeviceptr subject_device_memory(struct subject *subject);

pthread_t start_thread(void *(*body)(void *), void *argument);

/* An operation's further figure, beside the one that it returns. */
void reply_with(const char *quantity, double value);

/* An operation repeats `count` times, checks its data, and returns the seconds that one
 * repetition took, or a number of bytes. Each list ends with a row whose name is NULL. */
struct operation {
    const char *name;
    double (*run)(struct subject *subject, long count);
};

extern const struct operation data_operations[];
extern const struct operation call_operations[];
extern const struct operation live_operations[];
extern const struct operation registration_operations[];
extern const struct operation process_operations[];

#endif
