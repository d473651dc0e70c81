/*
 * What the calls work on: a context, a stream, a device buffer and registered ranges. Each call
 * starts from contents that depend on its name alone, so one wrong answer does not spread.
 * Only the main thread touches the scene: no lock.
 */
#ifndef PINSHIM_CONFORMANCE_SCENE_H
#define PINSHIM_CONFORMANCE_SCENE_H

#include "cli/kernels.h"
#include "transcript.h"

enum {
    /* A multiple of every page size. */
    BIG_PAGE = 64 * 1024,
    /* The bytes on each side of a range that are digested with it. */
    MARGIN = 64,
    /* Long enough for two seams under a ceiling of 4 MiB. */
    LARGE = 8 * 1024 * 1024 + 300007,
};

/* A kind of range, and the address by which calls that take a CUdeviceptr get it. */
struct subject {
    const char *name;
    size_t page_offset, size;
    unsigned flags;
    bool by_device;
};

struct range {
    unsigned char *pages;
    unsigned char *host;
    size_t size;
    CUdeviceptr address;
};

extern CUcontext context;
extern CUstream stream;
extern const struct subject *subject;
extern struct range range;
/* A second range like the first, between range_open() and range_close(). */
extern struct range other;
/* Device memory, MARGIN bytes longer than the range. */
extern CUdeviceptr gpu;

void scene_start(void);
void scene_stop(void);
void for_each_subject(void (*calls)(void));

void range_open(struct range *opened);
void range_close(struct range *closed);
/* The offset of the range's first 8-byte boundary, and the number of whole such words after it. */
size_t range_lead(void);
size_t range_words(void);
CUdeviceptr range_device_address(void);

/* Private pages with contents that depend on their size alone. */
unsigned char *pages_map(size_t size);
void pages_unmap(void *pages, size_t size);
void fill(void *bytes, size_t size, uint32_t seed);
uint32_t gpu_digest(size_t size);

/* "range+12", "gpu+0", "null" and so on. */
const char *locate(CUdeviceptr address);

enum wait {
    WAIT_FOR_NOTHING,
    WAIT_FOR_STREAM,
    WAIT_FOR_CONTEXT
};

void scene_refill(const char *call);
void scene_answer(const char *call, CUresult result, enum wait wait);

/* Refills the scene, makes the call, waits as told, and prints its code and the digests. */
#define TRANSFER(name, call, wait)               \
    do {                                         \
        const char *transfer_name = name;        \
        scene_refill(transfer_name);             \
        scene_answer(transfer_name, call, wait); \
    } while (0)
#define BLOCKING(name, call) TRANSFER(name, call, WAIT_FOR_NOTHING)
#define QUEUED(name, call) TRANSFER(name, call, WAIT_FOR_STREAM)
#define SETTLED(name, call) TRANSFER(name, call, WAIT_FOR_CONTEXT)

#endif
