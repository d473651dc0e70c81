/*
 * The ranges whose host addresses the program may give to the GPU, which must get their device
 * addresses instead. The table enters and removes them. LOCK_TRANSLATIONS guards changes.
 */
#ifndef PINSHIM_REGISTRY_TRANSLATION_H
#define PINSHIM_REGISTRY_TRANSLATION_H

#include "shim/registry/table.h"

/* What tells whether a value among a range's host addresses is meant as one. */
enum range_trait {
    /* From its registration. */
    TRAIT_EAGER = 1 << 0,     /* the user, or the table of known programs, says that it is */
    TRAIT_COPY_ONLY = 1 << 1, /* rescued without DEVICEMAP: a device address means a promotion */
    TRAIT_ACCEPTED = 1 << 2,  /* by the driver, so the program may well run without the shim */
    /* From what the program has done since. */
    TRAIT_COPIED = 1 << 3,  /* it was one end of a copy */
    TRAIT_TOLD = 1 << 4,    /* a query gave its device address, perhaps among other answers */
    TRAIT_ASKED = 1 << 5,   /* a query was for that address alone */
    TRAIT_OFFERED = 1 << 6, /* a query gave its host address for a device pointer */
    TRAIT_GIVEN = 1 << 7,   /* a kernel was given its host address */
};

struct translation {
    uintptr_t host, end;
    CUdeviceptr device; /* of `host`; 0 until registry_device_pointer has given it out */
    unsigned traits;
};

/* A program that asks an accepted range for its device pointer was written for two addresses. */
static inline bool traits_spare_kernels(unsigned traits)
{
    return (traits & (TRAIT_ACCEPTED | TRAIT_ASKED | TRAIT_EAGER | TRAIT_GIVEN)) ==
           (TRAIT_ACCEPTED | TRAIT_ASKED);
}

/* No address below the one or above the other has a range. */
struct translation_bounds {
    uintptr_t lowest, highest;
};

bool translation_any(void);
/* Whether there is one whose traits do not spare kernels. */
bool translation_concerns_kernels(void);
struct translation_bounds translation_bounds(void);
/* The range that holds an address; failing that, the one that ends there. */
bool translation_find(uintptr_t address, struct translation *found);
/* Adds traits to the range that holds a host address, if there is one. */
void translation_note(uintptr_t address, unsigned traits);
/* Whether the address just past a range is the first of other memory that the GPU knows. */
bool translation_end_is_taken(uintptr_t end);

/*
 * For a copy, a memset or a memory operation that asks for a device address: that address, if
 * `address` is in a range whose calls go straight to the driver. Any other comes back as it is.
 */
uintptr_t translation_for_driver(uintptr_t address, bool for_graph);

/* A graph was given this range's host addresses, so translation_back now gives them too. */
void translation_note_in_graph(const struct translation *translation);
/* For a node with no record: the address that the program most likely gave. */
uintptr_t translation_back(uintptr_t address);

/*
 * For the table, which has claimed the range. Following enters a range with its first backing,
 * if the settings call for that, and fails only if memory runs out.
 */
bool translation_follow(const struct range *range, const struct backing *backing);
void translation_publish(const struct range *range);
void translation_forget(uintptr_t host);

#endif
