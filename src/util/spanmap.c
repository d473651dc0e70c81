#include "util/spanmap.h"

#include "os/lock.h"

#include <search.h>
#include <stdlib.h>

/* A signal's handler that calls exit may have cut a lookup short, and exit handlers use CUDA. */
static bool enter(void)
{
    return !lock_is_mine(LOCK_SPAN_MAPS) && lock_take_unless_stranded(LOCK_SPAN_MAPS);
}

static void leave(const bool *entered)
{
    if (*entered)
        lock_drop(LOCK_SPAN_MAPS);
}

#define GUARD() const bool entered __attribute__((cleanup(leave), unused)) = enter()

static int by_start(const void *one, const void *other)
{
    uintptr_t left = ((const struct span *)one)->start, right = ((const struct span *)other)->start;

    return (left > right) - (left < right);
}

/* Notes each span that the search passes on its way up. The last is the highest below the end. */
static int by_end(const void *key, const void *entry)
{
    struct span *search = (struct span *)key;
    const struct span *span = entry;

    if (span->start >= search->end)
        return -1;
    search->owner = (void *)span;
    return span->end < search->end;
}

bool spanmap_overlap(const struct spanmap *map, uintptr_t start, uintptr_t end, struct span *found)
{
    struct span search = {.end = end};

    if (end <= start || spanmap_is_empty(map))
        return false;

    GUARD();
    tfind(&search, &map->root, by_end);
    *found = search.owner ? *(struct span *)search.owner : (struct span){0};
    return found->end > start;
}

bool spanmap_insert(struct spanmap *map, struct span span)
{
    struct span *entry = malloc(sizeof *entry);

    if (!entry)
        return false;
    *entry = span;

    GUARD();
    if (tsearch(entry, &map->root, by_start))
        return ++map->count;
    free(entry);
    return false;
}

static struct span *entry_at(const struct spanmap *map, uintptr_t start)
{
    struct span **node = tfind(&(struct span){.start = start}, &map->root, by_start);

    return node ? *node : NULL;
}

void spanmap_remove(struct spanmap *map, uintptr_t start)
{
    GUARD();
    struct span *entry = entry_at(map, start);

    if (entry && tdelete(entry, &map->root, by_start))
        map->count--;
    free(entry);
}

void spanmap_set_value(struct spanmap *map, uintptr_t start, uintptr_t value)
{
    GUARD();
    struct span *entry = entry_at(map, start);

    if (entry)
        entry->value = value;
}
