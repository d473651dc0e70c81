#include "shim/arguments/layout.h"

#include "os/lifecycle.h"
#include "os/lock.h"

#include <stdlib.h>
#include <string.h>

NOT_INHERITED static SLIST_HEAD(, layout) shared;

CUresult layout_append(struct layout **layout, size_t offset, size_t size)
{
    unsigned count = (*layout)->count + 1;

    if (offset < (*layout)->size || offset + size > MAX_PARAMETER_BYTES)
        return CUDA_ERROR_NOT_SUPPORTED;

    struct layout *longer = realloc(*layout, sizeof *longer + count * sizeof(struct parameter));
    if (!longer)
        return CUDA_ERROR_OUT_OF_MEMORY;
    longer->parameters[count - 1] = (struct parameter){offset, size};
    longer->count = count;
    longer->size = offset + size;
    *layout = longer;
    return CUDA_SUCCESS;
}

const struct layout *layout_share(struct layout *layout)
{
    struct layout *known;

    HOLD(LOCK_LAYOUTS);
    SLIST_FOREACH (known, &shared, link) {
        if (known->count == layout->count && !memcmp(known->parameters, layout->parameters,
                                                     known->count * sizeof *known->parameters)) {
            free(layout);
            return known;
        }
    }
    SLIST_INSERT_HEAD(&shared, layout, link);
    return layout;
}

const struct parameter *layout_find_word(const struct layout *layout, size_t index)
{
    size_t start = index * sizeof(uint64_t);

    for (const struct parameter *at = layout->parameters; at < layout->parameters + layout->count;
         at++)
        if (at->offset + at->size >= start + sizeof(uint64_t))
            return at->offset <= start ? at : NULL;
    return NULL;
}
