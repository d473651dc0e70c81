/* The life of a range: registered, perhaps promoted, then unregistered or ended by its context. */
#ifndef PINSHIM_REGISTRY_REGISTRY_H
#define PINSHIM_REGISTRY_REGISTRY_H

#include "shim/registry/table.h"

CUresult registry_register(uintptr_t host, size_t size, unsigned flags, struct original original);
CUresult registry_unregister(uintptr_t host, struct original original);

enum need {
    /* Memory that the GPU can reach, seams or not: for a memset, or in place of staging. */
    NEED_PINNED,
    NEED_PINNED_BESIDE_CALLBACK,
    NEED_PINNED_BEHIND_COPIES,
    /* All others are for memory that never moves again, as nothing tells when the GPU is done. */
    NEED_FIXED,
    NEED_GRAPH_READ,
    NEED_GRAPH_WRITE,
    /* One device pointer for all of it, from which a kernel can reach adjacent ranges too. */
    NEED_POINTER,
    NEED_KERNEL,         /* the same, for a host address in a launch */
    NEED_POINTER_IF_ANY, /* the same, but a range that has none stays as it is */
};
/* Promotes the range at `address` if the need calls for it, or it has seams. Use no range
 * meanwhile. */
CUresult registry_promote(uintptr_t address, enum need need);
/* Grows before each promotion. */
unsigned registry_promotions(void);
/* INVALID_VALUE if `address` is in no rescued range. Use no range meanwhile. */
CUresult registry_device_pointer(uintptr_t address, CUdeviceptr *device);

/* At a wait or a launch: if the GPU is idle, aliases the ranges that began as mirrors, and last. */
void registry_alias_lasting(void);

/* Pinned memory that the shim has but the program has not registered: it must seem unknown. */
bool registry_conceals(uintptr_t address);

/*
 * Makes a call that may end a context, with the context's data safe in the program's own pages.
 * `ended` is asked afterwards; if the context lives on, so do its ranges.
 */
struct context_ending {
    struct original original;
    bool (*ended)(CUresult result, const struct context_ending *ending);
    CUcontext context;
    CUdevice device;
    bool may_survive; /* so other threads have every right to go on using it */
};
CUresult registry_end_context(const struct context_ending *ending);
/* The driver was unloaded, and every context with it. */
void registry_forget_driver(void);

/* promote.c. Needs the claim. `block` is where it must go, or NULL. */
CUresult range_promote(struct range *range, struct block *block, const char *cause, bool is_needed);

/* range.c. Its device address is about to leave the shim. These three need a use or the claim. */
void range_publish(struct range *range);
void range_fix_in_place(struct range *range, bool for_kernels, bool writes);
/* False if the program has unmapped some of them: what is there now must not be swapped. */
bool range_has_its_pages(const struct range *range);
/* These need the claim. Installing fails only if memory runs out, and changes nothing. */
bool range_install(struct range *range, struct backing *backing);
/* Gives up the claim. See `rebuild` in the table of strategies. */
void range_rebuild(struct range *range, struct block *block);
void range_report(struct range *range);
void range_end(struct range *range, enum ending ending);

#endif
