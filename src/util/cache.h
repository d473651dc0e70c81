/*
 * Idle blocks that are kept for reuse, latest first, within a limit on their number and their
 * bytes. An empty cache is all zeros. The caller's lock guards it, and the caller frees the blocks.
 */
#ifndef PINSHIM_UTIL_CACHE_H
#define PINSHIM_UTIL_CACHE_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/queue.h>

/* A member of the caller's record of a block. */
struct cache_entry {
    LIST_ENTRY(cache_entry) link;
    size_t size;
};

LIST_HEAD(cache, cache_entry);

struct cache_limit {
    size_t entries, bytes;
};

void cache_put(struct cache *cache, struct cache_entry *entry, size_t size);

/* Removes the latest entry that fits, or returns NULL. */
struct cache_entry *cache_take(struct cache *cache,
                               bool (*fits)(const struct cache_entry *entry, const void *wanted),
                               const void *wanted);

/* An entry for which later ones leave no room, or NULL. It stays until cache_remove. */
struct cache_entry *cache_excess(const struct cache *cache, struct cache_limit limit);
void cache_remove(struct cache_entry *entry);

#endif
