#include "util/cache.h"

void cache_put(struct cache *cache, struct cache_entry *entry, size_t size)
{
    entry->size = size;
    LIST_INSERT_HEAD(cache, entry, link);
}

struct cache_entry *cache_take(struct cache *cache,
                               bool (*fits)(const struct cache_entry *entry, const void *wanted),
                               const void *wanted)
{
    struct cache_entry *entry = LIST_FIRST(cache);

    while (entry && !fits(entry, wanted))
        entry = LIST_NEXT(entry, link);
    if (entry)
        cache_remove(entry);
    return entry;
}

struct cache_entry *cache_excess(const struct cache *cache, struct cache_limit limit)
{
    struct cache_entry *entry = LIST_FIRST(cache);

    for (; entry && limit.entries && entry->size <= limit.bytes; entry = LIST_NEXT(entry, link)) {
        limit.entries--;
        limit.bytes -= entry->size;
    }
    return entry;
}

void cache_remove(struct cache_entry *entry)
{
    LIST_REMOVE(entry, link);
}
