#include "shim/registry/table.h"

#include "os/lifecycle.h"
#include "os/lock.h"
#include "shim/registry/translation.h"
#include "util/spanmap.h"

#include <stdlib.h>

/* A span's value: one of these, or the device address of its first byte. */
enum {
    VALUE_NATIVE,
    VALUE_UNPUBLISHED
};

#define VALUE_ASKED (1ULL << 63) /* beside an address */

NOT_INHERITED static struct {
    struct spanmap by_host, by_device;
    struct ranges ranges;
    _Atomic uint64_t serial;
    unsigned context_claimers;
    atomic_bool is_needed;
} state;

bool table_is_needed(void)
{
    return state.is_needed;
}

static struct range_lookup lookup_of(const struct span *span, bool by_device)
{
    return (struct range_lookup){span->value == VALUE_NATIVE ? RANGE_NATIVE : RANGE_RESCUED,
                                 span->start,
                                 span->end - span->start,
                                 span->value > VALUE_UNPUBLISHED ? span->value & ~VALUE_ASKED : 0,
                                 by_device,
                                 span->value & VALUE_ASKED};
}

struct range_lookup table_peek_overlap(uintptr_t start, uintptr_t end)
{
    struct span span;

    return spanmap_overlap(&state.by_host, start, end, &span)
               ? lookup_of(&span, false)
               : (struct range_lookup){.what = RANGE_NONE};
}

struct range_lookup table_peek(uintptr_t address)
{
    struct span span;

    if (spanmap_find(&state.by_host, address, &span))
        return lookup_of(&span, false);
    if (spanmap_find(&state.by_device, address, &span))
        return lookup_of(&span, true);
    return (struct range_lookup){.what = RANGE_NONE};
}

struct range *table_use(uintptr_t address, size_t *offset, bool using_another)
{
    struct range *range = NULL;
    struct span span;

    if (table_peek(address).what != RANGE_RESCUED)
        return NULL;
    lock_take(LOCK_TABLE);
    while ((spanmap_find(&state.by_host, address, &span) ||
            spanmap_find(&state.by_device, address, &span)) &&
           span.value != VALUE_NATIVE) {
        struct range *found = span.owner;
        /* Yielding to a claim while using a range could close a circle of waiting threads. */
        if (!(using_another ? found->exclusive : found->claimed)) {
            range = found;
            range->users++;
            *offset = address - span.start;
            break;
        }
        lock_wait(LOCK_TABLE);
    }
    lock_drop(LOCK_TABLE);
    return range;
}

void table_unuse(struct range *range)
{
    if (!range)
        return;
    lock_take(LOCK_TABLE);
    if (!--range->users && (range->claimed || state.context_claimers))
        lock_notify(LOCK_TABLE);
    lock_drop(LOCK_TABLE);
}

/* Waits until no other thread has claimed the highest range among these bytes. */
static bool find_unclaimed(uintptr_t start, uintptr_t end, struct span *span)
{
    bool found;

    while ((found = spanmap_overlap(&state.by_host, start, end, span)) &&
           ((struct range *)span->owner)->claimed)
        lock_wait(LOCK_TABLE);
    return found;
}

CUresult table_reserve(const struct request *request, struct range **reserved,
                       struct range_lookup *conflict)
{
    struct range *range = malloc(sizeof *range);
    struct span span = {request->host, request->host + request->size, VALUE_NATIVE, range};
    struct span other;
    CUresult result = CUDA_SUCCESS;

    lock_take(LOCK_TABLE);
    if (find_unclaimed(span.start, span.end, &other)) {
        *conflict = lookup_of(&other, false);
        result = CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
    } else if (range && spanmap_insert(&state.by_host, span)) {
        *range = (struct range){.host = request->host,
                                .size = request->size,
                                .flags = request->flags,
                                .serial = ++state.serial,
                                .claimed = true,
                                .exclusive = true};
        LIST_INSERT_HEAD(&state.ranges, range, link);
        *reserved = range;
    } else {
        result = CUDA_ERROR_OUT_OF_MEMORY;
    }
    lock_drop(LOCK_TABLE);
    if (result)
        free(range);
    return result;
}

static void await_users(struct range *range)
{
    while (range->users)
        lock_wait(LOCK_TABLE);
    range->exclusive = true;
}

struct range *table_claim(uintptr_t host)
{
    struct range *range = NULL;
    struct span span;

    if (!spanmap_find(&state.by_host, host, &span))
        return NULL;
    lock_take(LOCK_TABLE);
    if (find_unclaimed(host, host + 1, &span)) {
        range = span.owner;
        range->claimed = true;
        await_users(range);
    }
    lock_drop(LOCK_TABLE);
    return range;
}

static bool is_taken(const struct range *range)
{
    return range->claimed || range->users;
}

struct range *table_try_claim(uintptr_t host)
{
    struct range *range = NULL;
    struct span span;

    lock_take(LOCK_TABLE);
    if (spanmap_find(&state.by_host, host, &span) && !is_taken(span.owner)) {
        range = span.owner;
        range->claimed = range->exclusive = true;
    }
    lock_drop(LOCK_TABLE);
    return range;
}

static bool belongs(const struct range *range, CUcontext context)
{
    return !context || range->context == context;
}

static bool any_taken(CUcontext context)
{
    struct range *range;

    LIST_FOREACH (range, &state.ranges, link)
        if (belongs(range, context) && is_taken(range))
            break;
    return range != NULL;
}

/* All at once, when none is taken: claiming one by one could trap a user of two. */
void table_claim_context(CUcontext context, struct ranges *claimed)
{
    struct range *range;

    if (!state.serial)
        return;
    lock_take(LOCK_TABLE);
    state.context_claimers++;
    while (any_taken(context))
        lock_wait(LOCK_TABLE);
    state.context_claimers--;
    LIST_FOREACH (range, &state.ranges, link) {
        if (belongs(range, context)) {
            range->claimed = range->exclusive = true;
            LIST_INSERT_HEAD(claimed, range, claim_link);
        }
    }
    lock_drop(LOCK_TABLE);
}

void table_unclaim(struct range *range)
{
    lock_take(LOCK_TABLE);
    range->claimed = range->exclusive = false;
    lock_notify(LOCK_TABLE);
    lock_drop(LOCK_TABLE);
}

static void unindex(struct range *range)
{
    if (range->indexed)
        spanmap_remove(&state.by_device, range->indexed);
    range->indexed = 0;
}

bool table_install(struct range *range, struct backing *backing)
{
    CUdeviceptr device = backing->device == range->host ? 0 : backing->device;
    struct span stale;

    if (!range->backing && !translation_follow(range, backing))
        return false;
    lock_take(LOCK_TABLE);
    /* A range that is ending has given its device addresses back before it leaves the table. */
    while (device && spanmap_overlap(&state.by_device, device, device + range->size, &stale))
        unindex(stale.owner);
    bool installed =
        !device || spanmap_insert(&state.by_device,
                                  (struct span){device, device + range->size, device, range});
    if (installed) {
        unindex(range);
        range->indexed = device;
        range->backing = backing;
        range->context = backing->request.context;
        if (backing_is_rescued(backing))
            spanmap_set_value(&state.by_host, range->host, VALUE_UNPUBLISHED);
        if (backing_is_rescued(backing) || translation_any())
            state.is_needed = true;
    }
    lock_drop(LOCK_TABLE);
    return installed;
}

void table_publish(struct range *range)
{
    lock_take(LOCK_TABLE);
    spanmap_set_value(&state.by_host, range->host, range->backing->device);
    translation_publish(range);
    lock_drop(LOCK_TABLE);
}

void table_note_asked(uintptr_t address)
{
    struct span span;

    HOLD(LOCK_TABLE);
    if (spanmap_find(&state.by_host, address, &span) && span.value > VALUE_UNPUBLISHED)
        spanmap_set_value(&state.by_host, span.start, span.value | VALUE_ASKED);
}

void table_remove(struct range *range)
{
    lock_take(LOCK_TABLE);
    translation_forget(range->host);
    spanmap_remove(&state.by_host, range->host);
    unindex(range);
    LIST_REMOVE(range, link);
    lock_notify(LOCK_TABLE);
    lock_drop(LOCK_TABLE);
    free(range);
}
