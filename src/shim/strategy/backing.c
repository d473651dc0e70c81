#include "shim/strategy/backing.h"

#include <stdlib.h>

CUresult backing_create_plain(const struct backing *model, struct backing **created)
{
    struct backing *backing = malloc(sizeof *backing);

    if (!backing)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *backing = *model;
    *created = backing;
    return CUDA_SUCCESS;
}

void backing_free(struct backing *backing, enum ending ending)
{
    (void)ending;
    free(backing);
}

struct segment backing_in_place(const struct backing *backing, size_t offset)
{
    return (struct segment){backing->request.host + offset,
                            backing->device ? backing->device + offset : 0,
                            backing->request.size - offset};
}
