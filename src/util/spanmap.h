/*
 * An ordered map of disjoint address spans: a B+ tree. The owner's lock serialises changes.
 * Lookups need no lock and write nothing, so threads do not slow each other: nodes are recycled
 * but never freed, so a stale read is harmless. Only one that a change got in the way of is made
 * again under LOCK_SPAN_MAPS, where a real-time reader lends its priority instead of spinning.
 */
#ifndef PINSHIM_UTIL_SPANMAP_H
#define PINSHIM_UTIL_SPANMAP_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct span {
    uintptr_t start, end;
    uintptr_t value; /* copied out by a lookup, so it is usable without the lock */
    void *owner;     /* usable only under the lock */
};

/* All zeros is an empty map. */
struct spanmap {
    atomic_uint version; /* odd while a change is under way */
    atomic_uint height;
    _Atomic(struct spanmap_node *) root;
    struct spanmap_node *spare;
    size_t spares;
};

/* False if memory ran out; the map is then unchanged. The span must overlap no other. */
bool spanmap_insert(struct spanmap *map, struct span span);
void spanmap_remove(struct spanmap *map, uintptr_t start);
void spanmap_set_value(struct spanmap *map, uintptr_t start, uintptr_t value);

/* Finds the highest span that shares a byte with [start, end). */
bool spanmap_overlap(const struct spanmap *map, uintptr_t start, uintptr_t end, struct span *found);

bool spanmap_is_empty(const struct spanmap *map);

static inline bool spanmap_find(const struct spanmap *map, uintptr_t address, struct span *found)
{
    return spanmap_overlap(map, address, address + 1, found);
}

#endif
