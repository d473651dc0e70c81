/* All memory that the GPU was given, by device and by host address. Guarded by sim_lock. */
#ifndef PINSHIM_BOARD_SIM_REGION_H
#define PINSHIM_BOARD_SIM_REGION_H

#include "board/common/pinned.h"
#include "board/sim/object.h"
#include "board/sim/pin.h"

enum region_kind {
    REGION_DEVICE,
    REGION_PINNED,
    REGION_REGISTERED,
};

struct region {
    struct object object;
    enum region_kind kind;
    struct span device, host; /* device memory has no host span */
    unsigned flags;
    unsigned long long id;
    bool sync_memops;
    struct address_window *window; /* where a device address of its own came from */
    char *view;                    /* the bytes, unless registered */
    struct pinned pinned;
    struct pin pin;
};

/* Each gives NULL when memory runs out. object_destroy ends a region. */
struct region *region_new_device(CUcontext context, size_t size);
struct region *region_new_pinned(CUcontext context, size_t size, unsigned flags);
struct region *region_new_registered(CUcontext context, struct span range, unsigned flags,
                                     const struct vma_survey *survey);

/* The region that holds a device address: all that the GPU can use. */
struct region *region_at_device(uintptr_t address);
struct region *region_at_host(uintptr_t address);

/* The region that holds an address of either kind, as the driver's calls accept. */
struct region *region_at(uintptr_t address, size_t *offset);

bool region_read_only(const struct region *region);
size_t region_device_bytes(CUdevice device);

/* Gives the device address of `size` bytes that lie in one region. */
CUresult region_resolve(uintptr_t *address, size_t size, bool write);

/*
 * Whether a board's copies, memsets and memory operations take a host address where they ask for a
 * device address is not known. Here they do, and such calls are counted for the tests.
 */
void region_note_device_operand(uintptr_t address);
extern size_t region_host_operands;

#endif
