#include "shim/pinned/scratch.h"

#include "os/lifecycle.h"
#include "os/lock.h"
#include "os/pages.h"
#include "shim/pinned/block.h"

#include <stdlib.h>

struct scratch {
    LIST_ENTRY(scratch) link;
    CUcontext context;
    struct block *block;
};

NOT_INHERITED static LIST_HEAD(, scratch) scratches;

static struct scratch *find(CUcontext context)
{
    struct scratch *scratch;

    LIST_FOREACH (scratch, &scratches, link)
        if (!context || scratch->context == context)
            break;
    return scratch;
}

static uintptr_t address_for(CUcontext context)
{
    HOLD(LOCK_CONTEXTS);
    const struct scratch *scratch = find(context);

    return scratch ? scratch->block->host : 0;
}

CUresult scratch_get(CUcontext context, uintptr_t *host)
{
    if ((*host = address_for(context)))
        return CUDA_SUCCESS;

    struct scratch *scratch = malloc(sizeof *scratch);
    CUresult result = scratch ? block_take_at_once(context, SCRATCH_BYTES, &scratch->block)
                              : CUDA_ERROR_OUT_OF_MEMORY;
    if (result) {
        free(scratch);
        return result;
    }
    scratch->context = context;
    *host = scratch->block->host;
    pages_zero(*host, SCRATCH_BYTES);

    HOLD(LOCK_CONTEXTS);
    LIST_INSERT_HEAD(&scratches, scratch, link);
    return CUDA_SUCCESS;
}

static struct scratch *take(CUcontext context)
{
    HOLD(LOCK_CONTEXTS);
    struct scratch *scratch = find(context);

    if (scratch)
        LIST_REMOVE(scratch, link);
    return scratch;
}

void scratch_give_back(CUcontext context)
{
    for (struct scratch *scratch; (scratch = take(context)); free(scratch))
        block_give(scratch->block);
}
