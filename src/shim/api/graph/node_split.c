#include "shim/api/graph/node_split.h"

#include "shim/transfer/part.h"
#include "util/log.h"

enum {
    SPARE_PARTS = 4,
    PART_MULTIPLE = 8,
    END_PARTS = 2, /* for the odd elements of a memset */
    WORD = 4
};

struct split_graph {
    CUgraph graph;
    CUcontext context;
    CUgraphNode last;
    size_t parts;
    struct box last_part;
};

/* The node after the last one that was written, or NULL if the graph has no more. */
static CUresult find_next(const struct split_graph *split, CUgraphNode *next)
{
    size_t count = 1;
    CUresult result = split->last ? DRIVER(GraphNodeGetDependentNodes, split->last, next, &count)
                                  : DRIVER(GraphGetRootNodes, split->graph, next, &count);

    if (!count)
        *next = NULL;
    return result;
}

static CUresult rewrite_part(CUgraphNode node, const struct box *part)
{
    if (box_is_memset(part)) {
        CUDA_MEMSET_NODE_PARAMS params = box_to_memset(part);
        return DRIVER(GraphMemsetNodeSetParams, node, &params);
    }

    CUDA_MEMCPY3D params = part_as_3d(part);
    return DRIVER(GraphMemcpyNodeSetParams, node, &params);
}

static CUresult append_part(struct split_graph *split, const struct box *part)
{
    CUgraphNode previous = split->last;
    const CUgraphNode *after = previous ? &previous : NULL;

    if (box_is_memset(part)) {
        CUDA_MEMSET_NODE_PARAMS params = box_to_memset(part);
        return DRIVER(GraphAddMemsetNode, &split->last, split->graph, after, after != NULL, &params,
                      split->context);
    }

    CUDA_MEMCPY3D params = part_as_3d(part);
    return DRIVER(GraphAddMemcpyNode, &split->last, split->graph, after, after != NULL, &params,
                  split->context);
}

static CUresult add_part(void *data, const struct box *part)
{
    struct split_graph *split = data;
    CUgraphNode next = NULL;
    CUresult result = find_next(split, &next);

    if (result)
        return result;
    split->parts++;
    split->last_part = *part;
    if (!next)
        return append_part(split, part);
    split->last = next;
    return rewrite_part(next, part);
}

/*
 * Driver 580 can fill a row of 16-bit elements as if they were bytes, once its node is updated in
 * an instantiated graph. So such a row becomes 32-bit words, with single elements at its ends.
 */
static CUresult add_in_words(void *data, const struct box *part)
{
    uintptr_t end = part->ends[TO].address + part->width;
    CUresult result = CUDA_SUCCESS;

    if (part->element != 2 || part->height != 1)
        return add_part(data, part);
    for (uintptr_t at = part->ends[TO].address; !result && at < end;) {
        struct box words = *part;
        words.ends[TO].address = at;
        words.width = part->element;
        if (at % WORD == 0 && end - at >= WORD) {
            words.width = round_down(end - at, WORD);
            words.element = WORD;
            words.value = (part->value & 0xffff) * 0x10001U;
        }
        result = add_part(data, &words);
        at += words.width;
    }
    return result;
}

CUresult node_split_build(CUgraph graph, const struct transfer *transfer, CUcontext context,
                          bool may_grow, size_t *parts)
{
    struct split_graph split = {.graph = graph, .context = context};
    CUresult result = transfer_in_parts(transfer, add_in_words, &split);

    if (result)
        return result;
    if (!may_grow && split.parts > *parts) {
        log_line(LOG_ERROR, "a node of an instantiated graph cannot be updated to cross so many "
                            "seams (--strategy mapped has none)");
        return CUDA_ERROR_NOT_SUPPORTED;
    }
    if (split.parts > *parts)
        *parts = round_up(split.parts + SPARE_PARTS, PART_MULTIPLE) +
                 (box_is_memset(&transfer->box) ? END_PARTS : 0);

    /* A spare part repeats one element of the last part, which changes nothing. */
    struct box spare = split.last_part;
    spare.width = spare.element;
    spare.height = spare.depth = 1;
    while (!result && split.parts < *parts)
        result = add_part(&split, &spare);
    return result;
}
