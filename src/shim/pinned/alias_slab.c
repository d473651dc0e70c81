#include "shim/pinned/alias_slab.h"

#include "os/lifecycle.h"
#include "os/lock.h"
#include "os/pages.h"

#include <stdlib.h>

#define SLAB_SIZE (2 * MIB)
enum {
    MOST_PARTS = 128
};

struct part {
    struct served_range served;
    uintptr_t start, end;
    bool in_use;
};

struct alias_slab {
    LIST_ENTRY(alias_slab) link; /* while some part is in use; else its block is idle */
    struct block *block;
    size_t count, in_use;
    struct part parts[MOST_PARTS];
};

struct request {
    CUcontext context;
    size_t size;
    struct served_range served;
    bool takes_new_part;
};

NOT_INHERITED static LIST_HEAD(, alias_slab) busy;

static uintptr_t next_start(const struct alias_slab *slab)
{
    return page_up((slab->count ? slab->parts[slab->count - 1].end : slab->block->host) + 1);
}

/* An index, which is the slab's count for a new part; or -1. */
static int find_part(const struct block *block, const struct request *request)
{
    const struct alias_slab *slab = block->alias_slab;

    if (!slab || block->context != request->context)
        return -1;
    if (request->takes_new_part)
        return slab->count < MOST_PARTS &&
                       next_start(slab) + request->size <= block->host + block->size
                   ? (int)slab->count
                   : -1;
    for (size_t i = 0; i < slab->count; i++)
        if (!slab->parts[i].in_use && slab->parts[i].served.host == request->served.host &&
            slab->parts[i].served.size == request->served.size)
            return (int)i;
    return -1;
}

static bool has_part(const struct block *block, const void *request)
{
    return find_part(block, request) >= 0;
}

static uintptr_t use_part(struct alias_slab *slab, const struct request *request)
{
    struct part *part = &slab->parts[find_part(slab->block, request)];

    if (request->takes_new_part) {
        *part = (struct part){.served = request->served, .start = next_start(slab)};
        part->end = part->start + request->size;
        slab->count++;
    }
    part->in_use = true;
    if (!slab->in_use++)
        LIST_INSERT_HEAD(&busy, slab, link);
    return part->start;
}

static bool take_from_busy(const struct request *request, struct block **block, uintptr_t *start)
{
    struct alias_slab *slab;
    HOLD(LOCK_POOL);

    LIST_FOREACH (slab, &busy, link) {
        if (has_part(slab->block, request)) {
            *block = slab->block;
            *start = use_part(slab, request);
            return true;
        }
    }
    return false;
}

static CUresult create(CUcontext context, struct block **block)
{
    struct alias_slab *slab = calloc(1, sizeof *slab);

    if (!slab)
        return CUDA_ERROR_OUT_OF_MEMORY;
    /* No buffer is this, so no other request gets the block. */
    CUresult result =
        block_take(context, SLAB_SIZE, (struct served_range){(uintptr_t)slab, 1}, block);
    if (result) {
        free(slab);
        return result;
    }
    slab->block = *block;
    (*block)->alias_slab = slab;
    return CUDA_SUCCESS;
}

CUresult alias_slab_take(CUcontext context, size_t size, struct served_range served,
                         struct block **block, uintptr_t *start)
{
    struct request request = {context, size, served, false};

    *block = NULL;
    for (int turn = 0; turn < 2 && !*block; turn++) {
        request.takes_new_part = turn;
        if (take_from_busy(&request, block, start))
            return CUDA_SUCCESS;
        *block = block_take_idle_if(has_part, &request);
    }

    CUresult result = *block ? CUDA_SUCCESS : create(context, block);
    if (result)
        return result;
    HOLD(LOCK_POOL);
    *start = use_part((*block)->alias_slab, &request);
    return CUDA_SUCCESS;
}

/* Returns whether it was the last in use. */
static bool give_part(struct alias_slab *slab, uintptr_t address)
{
    struct part *part = slab->parts;
    HOLD(LOCK_POOL);

    while (part->end <= address)
        part++;
    part->in_use = false;
    if (!--slab->in_use)
        LIST_REMOVE(slab, link);
    return !slab->in_use;
}

void alias_slab_give(struct block *block, uintptr_t address)
{
    if (give_part(block->alias_slab, address))
        block_give(block);
}
