#include "shim/gpu/staging.h"

#include "os/lifecycle.h"
#include "os/lock.h"
#include "os/pages.h"
#include "util/size.h"

#include <stdlib.h>

/* For the rest of a slab, and for threads that take a buffer at the same moment. */
#define SLACK MIB

struct staging {
    LIST_ENTRY(staging) link;
    struct chore chore;
    const struct timeline *timeline;
    struct lease buffer;
    atomic_bool open;
};

NOT_INHERITED static LIST_HEAD(, staging) stagings;

static ptrdiff_t charge_for(const struct lease *buffer)
{
    return (ptrdiff_t)(buffer->slab ? buffer->size : buffer->block->size);
}

static void give_back(struct chore *chore)
{
    struct staging *staging = CONTAINER_OF(chore, struct staging, chore);
    ptrdiff_t charge = charge_for(&staging->buffer);

    lock_take(LOCK_STAGING);
    LIST_REMOVE(staging, link);
    lock_drop(LOCK_STAGING);
    pool_give(&staging->buffer);
    block_budget_charge(-charge);
    free(staging);
}

static struct staging *open_own(const struct timeline *timeline, size_t size, size_t *others)
{
    struct staging *staging;
    HOLD(LOCK_STAGING);

    *others = 0;
    LIST_FOREACH (staging, &stagings, link) {
        *others += staging->timeline != timeline;
        if (staging->timeline == timeline && staging->buffer.size >= size &&
            !atomic_exchange(&staging->open, true))
            break;
    }
    return staging;
}

/*
 * A share of what is left that falls with the number of streams, so that hundreds can have one.
 * Powers of two, so that one stream's buffer fits the next. 0 if there is no room for a page.
 */
static size_t size_within_budget(size_t wanted, size_t others)
{
    size_t left = block_budget_left();
    size_t most = left / (others + 2);
    size_t size = page_size();

    while (size < wanted && 2 * size <= most)
        size *= 2;
    return left >= size + SLACK ? size : 0;
}

static CUresult open_new(struct timeline *timeline, size_t wanted, size_t size,
                         struct staging **opened)
{
    CUcontext context = timeline->id.context;
    struct staging *staging = malloc(sizeof *staging);
    CUresult result = CUDA_SUCCESS;

    if (!staging)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *staging = (struct staging){.chore.run = give_back, .timeline = timeline, .open = true};
    if (!pool_take_idle(context, wanted, &staging->buffer) &&
        !pool_take_idle(context, max_size(size, 1), &staging->buffer) && size)
        result = pool_take(context, size, 0, LEASE_ANY, &staging->buffer);
    if (!staging->buffer.block) {
        free(staging);
        return result;
    }
    block_budget_charge(charge_for(&staging->buffer));
    timeline_defer(timeline, &staging->chore);
    *opened = staging;

    HOLD(LOCK_STAGING);
    LIST_INSERT_HEAD(&stagings, staging, link);
    return CUDA_SUCCESS;
}

CUresult staging_open(struct timeline *timeline, size_t wanted, const struct lease **buffer)
{
    size_t others;
    struct staging *staging = open_own(timeline, wanted, &others);
    CUresult result = CUDA_SUCCESS;

    if (!staging) {
        /* Streams that have run dry give their buffers back. */
        if (others)
            timeline_poll();

        size_t size = size_within_budget(wanted, others);
        if (!(staging = open_own(timeline, size, &others)))
            result = open_new(timeline, wanted, size, &staging);
    }
    *buffer = staging ? &staging->buffer : NULL;
    return result;
}

void staging_close(const struct lease *buffer)
{
    CONTAINER_OF(buffer, struct staging, buffer)->open = false;
}
