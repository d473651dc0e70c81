#include "shim/registry/translation.h"

#include "os/lifecycle.h"
#include "os/lock.h"
#include "shim/registry/registry.h"
#include "util/log.h"
#include "util/spanmap.h"

#include <stdatomic.h>

/* A span's value is the other address of its first byte. */
NOT_INHERITED static struct {
    struct spanmap by_host, in_graphs;
    struct spanmap ever_merged, ever_in_graphs; /* sets of host addresses, with no values */
    /* Most words of a large argument are no address at all, and need no search. */
    atomic_uintptr_t lowest, highest;
} state;

/* Needs the lock. */
static void add_to_set(struct spanmap *set, struct span span)
{
    struct span other;

    while (spanmap_overlap(set, span.start, span.end, &other)) {
        span.start = min_size(span.start, other.start);
        span.end = max_size(span.end, other.end);
        spanmap_remove(set, other.start);
    }
    spanmap_insert(set, span);
}

bool translation_any(void)
{
    return state.highest != 0;
}

struct translation_bounds translation_bounds(void)
{
    return (struct translation_bounds){state.lowest, state.highest};
}

bool translation_find(uintptr_t address, struct translation *found)
{
    struct span span;

    if (address < state.lowest || address > state.highest ||
        !spanmap_overlap(&state.by_host, address - 1, address + 1, &span))
        return false;
    *found = (struct translation){span.start, span.end, span.value};
    return true;
}

bool translation_end_is_taken(uintptr_t end)
{
    return table_peek(end).what != RANGE_NONE ||
           (!registry_conceals(end) && driver_pointer_facts(end).type);
}

uintptr_t translation_for_driver(uintptr_t address, bool for_graph)
{
    struct translation found;

    if (!translation_find(address, &found) || address == found.end || !found.device ||
        table_peek(address).what != RANGE_NATIVE)
        return address;
    if (for_graph)
        translation_note_in_graph(&found);
    return found.device + (address - found.host);
}

/* Without memory for the note, a node reads back with the device address, which works too. */
void translation_note_in_graph(const struct translation *translation)
{
    uintptr_t end = translation->device + (translation->end - translation->host);
    struct span other;

    HOLD(LOCK_TRANSLATIONS);
    if (spanmap_find(&state.by_host, translation->host, &other) &&
        other.value == translation->device &&
        !spanmap_overlap(&state.in_graphs, translation->device, end, &other))
        spanmap_insert(&state.in_graphs,
                       (struct span){translation->device, end, translation->host, NULL});
}

uintptr_t translation_back(uintptr_t address)
{
    struct span span;

    if (!spanmap_overlap(&state.in_graphs, address - 1, address + 1, &span) ||
        (address == span.end && translation_end_is_taken(address)))
        return address;
    return span.value + (address - span.start);
}

/*
 * Without the shim a program would fall back to copies here, even where the driver ends up with the
 * range. Merged mappings stay merged, so the driver takes those at once the next time.
 */
static bool is_rescue(const struct range *range, const struct backing *backing)
{
    struct span span = {range->host, range->host + range->size, 0, NULL};

    if (backing->strategy == &strategies[BY_MERGING]) {
        HOLD(LOCK_TRANSLATIONS);
        add_to_set(&state.ever_merged, span);
    }
    return backing->strategy != &strategies[BY_NATIVE] || backing->request.flags != range->flags ||
           spanmap_overlap(&state.ever_merged, span.start, span.end, &span);
}

static bool enter(struct span span)
{
    HOLD(LOCK_TRANSLATIONS);
    if (!spanmap_insert(&state.by_host, span))
        return false;
    state.lowest = state.highest ? min_size(state.lowest, span.start) : span.start;
    state.highest = max_size(state.highest, span.end);
    return true;
}

bool translation_follow(const struct range *range, const struct backing *backing)
{
    enum host_pointers mode = settings()->host_pointers;

    if (mode == HOST_POINTERS_NEVER || (mode == HOST_POINTERS_AUTO && !is_rescue(range, backing)))
        return true;

    CUdeviceptr device = backing_device_address(backing);
    if (device == range->host || (!device && !backing->promotable))
        return true;
    if (spanmap_overlap(&state.ever_in_graphs, range->host, range->host + range->size,
                        &(struct span){0}))
        LOG_ONCE(LOG_WARN, "a range is registered again after a graph was given its host address. "
                           "Its device address may differ now, so a graph that was instantiated "
                           "before must not run again");
    return enter((struct span){range->host, range->host + range->size,
                               backing_is_rescued(backing) ? 0 : device, NULL});
}

void translation_publish(const struct range *range)
{
    HOLD(LOCK_TRANSLATIONS);
    spanmap_set_value(&state.by_host, range->host, range->backing->device);
}

void translation_forget(uintptr_t host)
{
    struct span span, noted;

    if (!spanmap_find(&state.by_host, host, &span))
        return;
    HOLD(LOCK_TRANSLATIONS);
    if (spanmap_find(&state.in_graphs, span.value, &noted) && noted.value == host) {
        spanmap_remove(&state.in_graphs, noted.start);
        add_to_set(&state.ever_in_graphs, span);
    }
    spanmap_remove(&state.by_host, host);
    if (!spanmap_overlap(&state.by_host, 0, UINTPTR_MAX, &span))
        state.highest = 0;
}
