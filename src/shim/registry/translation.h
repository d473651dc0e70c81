/*
 * The ranges whose host addresses the program may give to the GPU, which must get their device
 * addresses instead. The table enters and removes them. LOCK_TRANSLATIONS guards changes; a
 * lookup waits only if it meets one.
 */
#ifndef PINSHIM_REGISTRY_TRANSLATION_H
#define PINSHIM_REGISTRY_TRANSLATION_H

#include "shim/registry/table.h"

struct translation {
    uintptr_t host, end;
    CUdeviceptr device; /* of `host`; 0 until registry_device_pointer has published the range */
};

/* No address below the one or above the other has a range. */
struct translation_bounds {
    uintptr_t lowest, highest;
};

bool translation_any(void);
struct translation_bounds translation_bounds(void);
/* The range that holds an address; failing that, the one that ends there. */
bool translation_find(uintptr_t address, struct translation *found);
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
 * For the table, which holds the range claimed. Following enters a range with its first backing,
 * if the settings call for that, and fails only if memory runs out.
 */
bool translation_follow(const struct range *range, const struct backing *backing);
void translation_publish(const struct range *range);
void translation_forget(uintptr_t host);

#endif
