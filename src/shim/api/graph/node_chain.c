#include "shim/api/graph/node_chain.h"

#include "shim/transfer/submit.h"
#include "util/log.h"

enum {
    SPARE_LINKS = 4,
    LINK_MULTIPLE = 8,
    END_LINKS = 2, /* for the odd elements of a memset */
    WORD = 4
};

struct chain {
    CUgraph graph;
    CUcontext context;
    CUgraphNode last;
    size_t links;
    struct box last_part;
};

/* The link after the last one that was written, or NULL if the graph has no more. */
static CUresult find_next(const struct chain *chain, CUgraphNode *next)
{
    size_t count = 1;
    CUresult result = chain->last ? DRIVER(GraphNodeGetDependentNodes, chain->last, next, &count)
                                  : DRIVER(GraphGetRootNodes, chain->graph, next, &count);

    if (!count)
        *next = NULL;
    return result;
}

static CUresult rewrite_link(CUgraphNode link, const struct box *part)
{
    if (box_is_memset(part)) {
        CUDA_MEMSET_NODE_PARAMS params = box_to_memset(part);
        return DRIVER(GraphMemsetNodeSetParams, link, &params);
    }

    CUDA_MEMCPY3D params = part_as_3d(part);
    return DRIVER(GraphMemcpyNodeSetParams, link, &params);
}

static CUresult append_link(struct chain *chain, const struct box *part)
{
    CUgraphNode previous = chain->last;
    const CUgraphNode *after = previous ? &previous : NULL;

    if (box_is_memset(part)) {
        CUDA_MEMSET_NODE_PARAMS params = box_to_memset(part);
        return DRIVER(GraphAddMemsetNode, &chain->last, chain->graph, after, after != NULL, &params,
                      chain->context);
    }

    CUDA_MEMCPY3D params = part_as_3d(part);
    return DRIVER(GraphAddMemcpyNode, &chain->last, chain->graph, after, after != NULL, &params,
                  chain->context);
}

static CUresult add_link(void *data, const struct box *part)
{
    struct chain *chain = data;
    CUgraphNode next = NULL;
    CUresult result = find_next(chain, &next);

    if (result)
        return result;
    chain->links++;
    chain->last_part = *part;
    if (!next)
        return append_link(chain, part);
    chain->last = next;
    return rewrite_link(next, part);
}

/*
 * Driver 580 can fill a row of 16-bit elements as if they were bytes, once its node is updated in
 * an instantiated graph. So such a row becomes 32-bit words, with single elements at its ends.
 */
static CUresult add_part(void *data, const struct box *part)
{
    uintptr_t end = part->ends[TO].address + part->width;
    CUresult result = CUDA_SUCCESS;

    if (part->element != 2 || part->height != 1)
        return add_link(data, part);
    for (uintptr_t at = part->ends[TO].address; !result && at < end;) {
        struct box link = *part;
        link.ends[TO].address = at;
        link.width = part->element;
        if (at % WORD == 0 && end - at >= WORD) {
            link.width = round_down(end - at, WORD);
            link.element = WORD;
            link.value = (part->value & 0xffff) * 0x10001U;
        }
        result = add_link(data, &link);
        at += link.width;
    }
    return result;
}

CUresult node_chain_build(CUgraph graph, const struct transfer *transfer, CUcontext context,
                          bool may_grow, size_t *links)
{
    struct chain chain = {.graph = graph, .context = context};
    CUresult result = transfer_in_parts(transfer, add_part, &chain);

    if (result)
        return result;
    if (!may_grow && chain.links > *links) {
        log_line(LOG_ERROR, "a node of an instantiated graph cannot be updated to cross so many "
                            "seams (--strategy mapped has none)");
        return CUDA_ERROR_NOT_SUPPORTED;
    }
    if (chain.links > *links)
        *links = round_up(chain.links + SPARE_LINKS, LINK_MULTIPLE) +
                 (box_is_memset(&transfer->box) ? END_LINKS : 0);

    /* A spare link repeats one element of the last part, which changes nothing. */
    struct box spare = chain.last_part;
    spare.width = spare.element;
    spare.height = spare.depth = 1;
    while (!result && chain.links < *links)
        result = add_link(&chain, &spare);
    return result;
}
