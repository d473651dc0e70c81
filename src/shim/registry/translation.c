#include "shim/registry/translation.h"

#include "os/lifecycle.h"
#include "os/lock.h"
#include "shim/registry/known.h"
#include "shim/registry/registry.h"
#include "util/spanmap.h"

#include <stdatomic.h>

/* A span's value is the other address of its first byte. In `by_host` its top byte has the traits.
 */
#define TRAITS_SHIFT 56

NOT_INHERITED static struct {
    struct spanmap by_host, in_graphs;
    struct spanmap ever_merged; /* a set of host addresses, with no values */
    /* Most words of a large argument are no address at all, and need no search. */
    atomic_uintptr_t lowest, highest;
    atomic_size_t concerning_kernels;
} state;

static struct translation unpack(struct span span)
{
    return (struct translation){span.start, span.end, span.value & ((1ULL << TRAITS_SHIFT) - 1),
                                (unsigned)(span.value >> TRAITS_SHIFT)};
}

static uintptr_t pack(CUdeviceptr device, unsigned traits)
{
    return device | (uintptr_t)traits << TRAITS_SHIFT;
}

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

bool translation_concerns_kernels(void)
{
    return state.concerning_kernels != 0;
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
    *found = unpack(span);
    return true;
}

static bool lacks(uintptr_t address, unsigned traits, struct translation *found)
{
    return translation_find(address, found) && address != found->end && (traits & ~found->traits);
}

void translation_note(uintptr_t address, unsigned traits)
{
    struct translation range;

    if (!lacks(address, traits, &range))
        return;
    HOLD(LOCK_TRANSLATIONS);
    if (!lacks(address, traits, &range))
        return;
    traits |= range.traits;
    state.concerning_kernels += traits_spare_kernels(range.traits) - traits_spare_kernels(traits);
    spanmap_set_value(&state.by_host, range.host, pack(range.device, traits));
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
        unpack(other).device == translation->device &&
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
 * Whether the driver would have refused the range without the shim. That includes one whose
 * mappings were merged for an earlier registration, which the driver now takes at once.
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
    state.concerning_kernels++;
    return true;
}

bool translation_follow(const struct range *range, const struct backing *backing)
{
    if (settings()->host_pointers == HOST_POINTERS_NEVER)
        return true;

    CUdeviceptr device = backing_device_address(backing);
    if (device == range->host || (!device && !backing->promotable))
        return true;

    unsigned traits = is_rescue(range, backing) ? 0 : TRAIT_ACCEPTED;
    if (settings()->host_pointers == HOST_POINTERS_ALWAYS || known_program_passes_host_addresses())
        traits |= TRAIT_EAGER;
    if (backing_is_rescued(backing)) {
        device = 0;
        traits |= range->flags & CU_MEMHOSTREGISTER_DEVICEMAP ? 0 : TRAIT_COPY_ONLY;
    }
    return enter((struct span){range->host, range->host + range->size, pack(device, traits), NULL});
}

void translation_publish(const struct range *range)
{
    struct span span;

    HOLD(LOCK_TRANSLATIONS);
    if (spanmap_find(&state.by_host, range->host, &span))
        spanmap_set_value(&state.by_host, range->host,
                          pack(range->backing->device, unpack(span).traits));
}

void translation_forget(uintptr_t host)
{
    struct span span, noted;

    HOLD(LOCK_TRANSLATIONS);
    if (!spanmap_find(&state.by_host, host, &span))
        return;
    if (spanmap_find(&state.in_graphs, unpack(span).device, &noted) && noted.value == host)
        spanmap_remove(&state.in_graphs, noted.start);
    spanmap_remove(&state.by_host, host);
    state.concerning_kernels -= !traits_spare_kernels(unpack(span).traits);
    if (!spanmap_overlap(&state.by_host, 0, UINTPTR_MAX, &span))
        state.highest = 0;
}
