/*
 * What the benchmark's worker measures: a subject is some memory, prepared in one way, and an
 * operation is one measurement on it. Only the worker's main thread changes a subject, so no lock.
 */
#ifndef PINSHIM_BENCH_SUBJECT_H
#define PINSHIM_BENCH_SUBJECT_H

#include "cli/require.h"

enum {
    SUBJECT_MAX_KEPT = 64
};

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
    SHAPE_MALLOC = BUFFER_LIKE_MALLOC,
    SHAPE_NUMPY = BUFFER_LIKE_NUMPY,
    SHAPE_SHARED, /* whole pages of shared memory, which the shim can only mirror */
};

struct subject {
    enum access access;
    /* The pattern that the buffer holds. */
    uint32_t seed;
    /* The buffer is cut into this many ranges, `stride` bytes apart, each registered alone. */
    size_t ranges, range_size, stride;
    struct buffer buffer;
    /* The pinned block of ACCESS_UNASKED, ACCESS_STAGED and ACCESS_PINNED. */
    void *block;
    /* Where kernels find the buffer, or the block. */
    CUdeviceptr mapped;
    /* Device memory of the buffer's size; see subject_device_memory(). */
    CUdeviceptr device;
    /* Further ranges that an operation registered, and left so until the subject closes. */
    struct buffer kept[SUBJECT_MAX_KEPT];
    size_t kept_count;
};

struct gpu {
    CUcontext context;
    CUstream stream;
    struct kernels kernels;
};

extern struct gpu gpu;

/* Starts the GPU at the first call. */
void gpu_start(void);

/* Queues one thread that stores `value` at `word`. */
void gpu_queue_store(CUdeviceptr word, uint32_t value);

/* Runs one thread that stores `value` at `word`, and waits for it. */
void gpu_store(CUdeviceptr word, uint32_t value);

/* Gets the GPU to switch to this process, which takes longer than many operations do. */
void gpu_wake(void);

/* Keeps the stream busy until gpu_release(), but for no longer than `patience_ns`. */
void gpu_hold(uint64_t patience_ns);

/* Returns once the stream's work is done, which it learns with no call that waits. */
void gpu_release(void);

/* The result of the first registration that failed, after which there is nothing to close. */
CUresult subject_open(struct subject *subject, enum access access, enum shape shape,
                      size_t range_size, size_t ranges);
void subject_close(struct subject *subject);

void *subject_range(const struct subject *subject, size_t index);
CUdeviceptr subject_device_memory(struct subject *subject);

/* Registers one more range of the subject's size, has a kernel use it, and keeps it. */
void subject_keep_another(struct subject *subject);

/* An operation repeats `count` times, checks its data, and returns the seconds that one
 * repetition took, or a number of bytes. Each list ends with a row whose name is NULL. */
struct operation {
    const char *name;
    double (*run)(struct subject *subject, long count);
};

extern const struct operation data_operations[];
extern const struct operation call_operations[];
extern const struct operation registration_operations[];
extern const struct operation process_operations[];

#endif
