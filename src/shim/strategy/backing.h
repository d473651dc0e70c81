/*
 * What stands behind a registered range: one interface for every strategy. The registry's hold on
 * the range guards its backing: shared to use it, exclusive to settle, suspend or release it.
 */
#ifndef PINSHIM_STRATEGY_BACKING_H
#define PINSHIM_STRATEGY_BACKING_H

#include "os/memory.h"
#include "shim/gpu/stream.h"
#include "util/settings.h"

struct request {
    uintptr_t host;
    size_t size;
    unsigned flags; /* those that the driver is given */
    CUcontext context;
    CUdevice device;
    struct memory memory;
};

/* What a strategy tells the log. */
struct remark {
    const char *reason; /* a literal: why it failed */
    char detail[200];
};

/* Where the driver can reach a range's bytes, from some offset to the next seam. */
struct segment {
    uintptr_t host;
    CUdeviceptr device; /* 0 for pageable memory, which the GPU cannot reach */
    size_t size;
};

enum ending {
    ENDING_ORDINARY,
    ENDING_STALE,        /* its addresses belong to other memory now */
    ENDING_WITH_CONTEXT, /* the driver has let go of everything already */
};

struct backing {
    const struct backing_ops *ops;
    struct request request;
    enum strategy strategy;
    CUdeviceptr device; /* of the first byte, if one pointer reaches them all; else 0 */
    bool transparent;   /* the driver knows the range as it is, so calls on it pass through */
    bool has_seams;
    bool has_mirrors;
    bool movable; /* `mapped` may take over, as long as the program has no device pointer */
};

/* Only `release` is required, and `segment` unless the backing is transparent. */
struct backing_ops {
    struct segment (*segment)(const struct backing *backing, size_t offset);
    /* Before and after work on the range is queued. */
    void (*before)(struct backing *backing, size_t offset, size_t size, bool writes);
    CUresult (*after)(struct backing *backing, CUstream stream);
    /* Waits for queued work that another backing could not take over. */
    CUresult (*settle)(struct backing *backing);
    /* Leaves the data in the program's own pages, in case the context ends; and undoes that. */
    void (*suspend)(struct backing *backing);
    bool (*resume)(struct backing *backing);
    void (*release)(struct backing *backing, enum ending ending);
};

/* Each makes a backing, or fails and leaves nothing behind. The request's context is current. */
typedef CUresult backing_create_fn(const struct request *request, struct backing **created,
                                   struct remark *remark);
backing_create_fn native_create, merged_create, chunked_create, pageable_create, mapped_create,
    same_address_create;

/* A backing with no state of its own, whose `release` may be backing_free. */
CUresult backing_create_plain(const struct backing *model, struct backing **created);
void backing_free(struct backing *backing, enum ending ending);
/* The `segment` of a backing that leaves the bytes where they are, with no seam. */
struct segment backing_in_place(const struct backing *backing, size_t offset);

/* Records a range that the driver holds as it is. */
CUresult native_record(const struct request *request, struct backing **created);
/* Tries twice: a registration left behind would pin stale pages and refuse new ones. */
void native_unregister(uintptr_t host);

/* Whether the allocator for equal addresses made these bytes. Takes no lock of ours. */
bool same_address_owns(uintptr_t host, size_t size);

/* The driver's error code for a refusal is unknown on some boards, so these count alike. */
static inline bool is_refusal(CUresult result)
{
    return result == CUDA_ERROR_INVALID_VALUE || result == CUDA_ERROR_OUT_OF_MEMORY ||
           result == CUDA_ERROR_OPERATING_SYSTEM || result == CUDA_ERROR_NOT_SUPPORTED;
}

#endif
