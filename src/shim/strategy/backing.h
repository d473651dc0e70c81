/*
 * What stands behind a registered range, and the one table of strategies for making it. A thread
 * uses the range to work with its backing, and claims it to suspend, rebuild or end that.
 */
#ifndef PINSHIM_STRATEGY_BACKING_H
#define PINSHIM_STRATEGY_BACKING_H

#include "os/memory.h"
#include "shim/gpu/stream.h"
#include "util/settings.h"

#include <stdatomic.h>

/* A registration, as the strategies are given it. */
struct request {
    uintptr_t host;
    size_t size;
    unsigned flags; /* those that the driver is given */
    CUcontext context;
    CUdevice device;
    struct memory memory;
    struct block *block; /* where `mapped` must put it, beside its neighbours; or NULL */
};

/* The program's own call to the driver, made just as it came. */
struct original {
    CUresult (*call)(void *data);
    void *data;
};

/* What a strategy tells the log. */
struct explanation {
    const char *reason; /* a literal: why it failed */
    char detail[200];
};

/* Where the driver can reach a range's bytes, from some offset to the next seam. */
struct segment {
    uintptr_t host;
    CUdeviceptr device; /* 0 for memory that the GPU cannot reach */
    size_t size;
};

enum ending {
    ENDING_ORDINARY,
    ENDING_UNDONE,       /* the program was never told of the registration */
    ENDING_STALE,        /* its addresses belong to other memory now */
    ENDING_WITH_CONTEXT, /* the driver has let go of everything already */
};

struct backing {
    const struct strategy_row *strategy;
    struct request request;
    CUdeviceptr device; /* of the first byte, if one pointer reaches them all; else 0 */
    bool has_seams;
    atomic_bool promotable;  /* until the GPU is given an address that must stay valid */
    atomic_bool was_touched; /* a copy may be queued on its pinned memory */

    /* For `pinshim status`. */
    size_t aliased, mirrored;
    const char *why_slow; /* a literal; NULL on the fast path */
};

/* In the order of how much of a copy is the shim's work. */
enum copying {
    COPIED_BY_DRIVER,   /* it knows the range as it is, so every call on it passes through */
    COPIED_IN_SEGMENTS, /* by the GPU, at the addresses that `segment` gives */
    COPIED_BY_CPU,      /* the GPU cannot reach the bytes */
};

/* Makes a backing, or fails and leaves nothing behind. The request's context is current. */
typedef CUresult backing_create_fn(const struct request *request, struct backing **created,
                                   struct explanation *explanation);

struct strategy_row {
    enum strategy name;  /* for options, the log and the report */
    bool pins_own_pages; /* or the GPU works on other memory, where host addresses are not valid */
    enum copying copying;
    const struct strategy_row *promoted_to;

    backing_create_fn *create;
    /* Does the driver's part of the program's call to unregister, and gives its result. */
    CUresult (*unregister)(struct backing *backing, struct original original);
    void (*release)(struct backing *backing, enum ending ending);
    struct segment (*segment)(const struct backing *backing, size_t offset);

    /* The rest may be NULL. A copy of these bytes is about to be queued. */
    void (*touch)(struct backing *backing, size_t offset, size_t size, bool writes);
    /* From now on any kernel or graph may use all of it. */
    void (*open_to_kernels)(struct backing *backing, bool writes);
    /* Leaves the data in the program's own pages, in case the context ends; and undoes that. */
    void (*suspend)(struct backing *backing);
    bool (*resume)(struct backing *backing);
    /*
     * While the GPU does not use it: moves it into `block` if it can, or for NULL ends its time as
     * a mirror. False, as from `resume`, if it cannot be mapped again and must end.
     */
    bool (*rebuild)(struct backing *backing, struct block *block);
};

enum strategy_id {
    BY_NATIVE,
    BY_MERGING,
    BY_SHARING_PAGES,
    BY_CHUNKS,
    BY_PAGEABLE,
    BY_MAPPING,
    BY_SAME_ADDRESS,
    STRATEGY_ROWS
};
extern const struct strategy_row strategies[STRATEGY_ROWS];

/* The one that --strategy names, or NULL if the choice is ours. */
const struct strategy_row *strategy_forced(void);
/* Whether the choice is ours, or names this one. */
bool strategy_is_allowed(enum strategy_id id);
/* Whether it allows those that do not pin the program's own pages. */
bool strategy_stand_ins_allowed(void);
/*
 * Whether other memory may stand in for the program's own. Where programs may give host addresses
 * to kernels, only a real registration keeps them valid. `otherwise` is for a driver not yet up.
 */
bool strategy_may_stand_in(CUdevice device, bool otherwise);

static inline bool backing_is_rescued(const struct backing *backing)
{
    return backing->strategy->copying != COPIED_BY_DRIVER;
}

static inline void backing_release(struct backing *backing, enum ending ending)
{
    backing->strategy->release(backing, ending);
}

/* Releases one that another has replaced, as soon as that cannot wait for a running kernel. */
void backing_retire(struct backing *backing);
/* Of its first byte, asking the driver where only that knows; 0 if there is none. */
CUdeviceptr backing_device_address(const struct backing *backing);

/* The driver's error code for a refusal is unknown on some boards, so these count alike. */
static inline bool is_refusal(CUresult result)
{
    return result == CUDA_ERROR_INVALID_VALUE || result == CUDA_ERROR_OUT_OF_MEMORY ||
           result == CUDA_ERROR_OPERATING_SYSTEM || result == CUDA_ERROR_NOT_SUPPORTED;
}

/* mapped.c: a range that began as a mirror and has lasted long enough for an alias; or 0. */
uintptr_t mapped_find_lasting(void);
/* snapshot.c: call before GPU work. It brings the copies of read-only files up to date. */
void snapshots_refresh(void);
/* native.c: records a range that the driver has just accepted. */
CUresult native_record(const struct request *request, struct backing **created);
/* same_address.c: whether the allocator for equal addresses made these bytes. Takes no lock. */
bool same_address_owns(uintptr_t host, size_t size);
/* shared_pages.c: a backing that takes over the driver's registration from `native`; or NULL. */
struct backing *shared_pages_adopt(const struct backing *native);
/* The largest page that Arm and POWER kernels use, and so that a driver might register whole. */
#define LARGEST_PAGE ((size_t)64 * 1024)

#endif
