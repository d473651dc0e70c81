/*
 * An ordered map of disjoint address spans. LOCK_SPAN_MAPS guards every map for one call, so a
 * lookup needs no other lock. An owner that makes several calls as one change needs its own.
 */
#ifndef PINSHIM_UTIL_SPANMAP_H
#define PINSHIM_UTIL_SPANMAP_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct span {
    uintptr_t start, end;
    uintptr_t value; /* copied out by a lookup, so it is usable without the owner's lock */
    void *owner;     /* usable only under that lock */
};

/* All zeros is an empty map. */
struct spanmap {
    void *root;
    atomic_size_t count;
};

/* False if memory ran out; the map is then unchanged. The span must overlap no other. */
bool spanmap_insert(struct spanmap *map, struct span span);
void spanmap_remove(struct spanmap *map, uintptr_t start);
void spanmap_set_value(struct spanmap *map, uintptr_t start, uintptr_t value);

/* Finds the highest span that shares a byte with [start, end). An empty map takes no lock. */
bool spanmap_overlap(const struct spanmap *map, uintptr_t start, uintptr_t end, struct span *found);

static inline bool spanmap_is_empty(const struct spanmap *map)
{
    return !map->count;
}

static inline bool spanmap_find(const struct spanmap *map, uintptr_t address, struct span *found)
{
    return spanmap_overlap(map, address, address + 1, found);
}

#endif
