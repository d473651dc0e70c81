#include "shim/transfer/staging_buffer.h"

#include "os/lifecycle.h"
#include "os/lock.h"
#include "os/pages.h"
#include "shim/gpu/poll.h"
#include "util/size.h"

#include <stdlib.h>

/* For the rest of a slab, and for threads that take a buffer at the same moment. */
#define SLACK MIB

struct staging {
    struct on_drained action;
    struct lease buffer;
    atomic_bool open;
};

NOT_INHERITED static atomic_size_t buffers;

static ptrdiff_t charge_for(const struct lease *buffer)
{
    return (ptrdiff_t)(buffer->slab ? buffer->size : buffer->block->size);
}

static void give_back(struct on_drained *action)
{
    struct staging *staging = CONTAINER_OF(action, struct staging, action);
    ptrdiff_t charge = charge_for(&staging->buffer);

    pool_give(&staging->buffer);
    block_budget_charge(-charge);
    buffers--;
    free(staging);
}

static struct lease *open_own(const struct timeline *timeline, size_t size)
{
    struct on_drained *action;
    HOLD(LOCK_TIMELINES);

    LIST_FOREACH (action, &timeline->on_drained, link) {
        struct staging *staging = CONTAINER_OF(action, struct staging, action);
        if (action->run == give_back && staging->buffer.size >= size &&
            !atomic_exchange(&staging->open, true))
            return &staging->buffer;
    }
    return NULL;
}

/*
 * A share of what is left that falls with the number of streams, so that hundreds can have one.
 * Powers of two, so that one stream's buffer fits the next. 0 if there is no room for a page.
 */
static size_t size_within_budget(size_t wanted)
{
    size_t left = block_budget_left();
    size_t most = left / (buffers + 2);
    size_t size = page_size();

    while (size < wanted && 2 * size <= most)
        size *= 2;
    return left >= size + SLACK ? size : 0;
}

CUresult staging_open(struct timeline *timeline, size_t wanted, const struct lease **buffer)
{
    CUcontext context = timeline->id.context;
    CUresult result = CUDA_SUCCESS;

    if ((*buffer = open_own(timeline, wanted)))
        return CUDA_SUCCESS;
    /* Streams that have run dry give their buffers back. */
    if (buffers)
        poll_timelines();

    size_t size = size_within_budget(wanted);
    if ((*buffer = open_own(timeline, size)))
        return CUDA_SUCCESS;

    struct staging *staging = malloc(sizeof *staging);
    if (!staging)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *staging = (struct staging){.action.run = give_back, .open = true};
    if (!pool_take_idle(context, wanted, &staging->buffer) &&
        !pool_take_idle(context, max_size(size, 1), &staging->buffer) && size)
        result = pool_take(context, size, 0, LEASE_ANY, &staging->buffer);
    if (!staging->buffer.block) {
        free(staging);
        return result;
    }
    block_budget_charge(charge_for(&staging->buffer));
    buffers++;
    timeline_defer(timeline, &staging->action);
    *buffer = &staging->buffer;
    return CUDA_SUCCESS;
}

void staging_close(const struct lease *buffer)
{
    CONTAINER_OF(buffer, struct staging, buffer)->open = false;
}
