/* A graph's nodes as the driver has them, and the forms of their parameters as one. No state. */
#ifndef PINSHIM_API_GRAPH_NODE_H
#define PINSHIM_API_GRAPH_NODE_H

#include "shim/api/api.h"
#include "shim/transfer/box.h"

/* Where in the generic form the parameters of a typed call belong, and how large they are. */
static inline void *node_fields(CUgraphNodeParams *params, int form, size_t *size)
{
    switch (form) {
    case KERNEL_NODE_V1:
        *size = KERNEL_NODE_PARAMS_V1_SIZE;
        return &params->kernel;
    case CU_GRAPH_NODE_TYPE_KERNEL:
        *size = sizeof params->kernel;
        return &params->kernel;
    case CU_GRAPH_NODE_TYPE_MEMCPY:
        *size = sizeof params->memcpy.copyParams;
        return &params->memcpy.copyParams;
    case CU_GRAPH_NODE_TYPE_MEMSET:
        *size = sizeof(CUDA_MEMSET_NODE_PARAMS);
        return &params->memset;
    case CU_GRAPH_NODE_TYPE_HOST:
        *size = sizeof params->host;
        return &params->host;
    case CU_GRAPH_NODE_TYPE_BATCH_MEM_OP:
        *size = sizeof params->memOp;
        return &params->memOp;
    default:
        *size = sizeof *params;
        return params;
    }
}

/* The driver's answers: GENERIC_NODE if it gives none, and NULL unless the node is a child graph.
 */
int node_type(CUgraphNode node);
CUgraph node_child(CUgraphNode node);

/* Calls `visit` for each node of a graph and of its child graphs, until it fails. */
typedef CUresult node_visit_fn(CUgraph owner, CUgraphNode node, void *data);
CUresult graph_walk(CUgraph graph, node_visit_fn *visit, void *data);

static inline int node_type_of(int form)
{
    return form == KERNEL_NODE_V1 ? CU_GRAPH_NODE_TYPE_KERNEL : form;
}

static inline CUgraphNode node_edited(const struct node_edit *edit)
{
    return edit->action == NODE_ADD ? *edit->added : edit->node;
}

static inline bool node_is_transfer(const CUgraphNodeParams *params)
{
    return params->type == CU_GRAPH_NODE_TYPE_MEMCPY || params->type == CU_GRAPH_NODE_TYPE_MEMSET;
}

static inline struct box node_box(const CUgraphNodeParams *params)
{
    if (params->type == CU_GRAPH_NODE_TYPE_MEMCPY)
        return box_from_3d(&params->memcpy.copyParams);
    return box_from_memset(&(CUDA_MEMSET_NODE_PARAMS){
        params->memset.dst, params->memset.pitch, params->memset.value, params->memset.elementSize,
        params->memset.width, params->memset.height});
}

static inline void node_set_box(CUgraphNodeParams *params, const struct box *box)
{
    if (params->type == CU_GRAPH_NODE_TYPE_MEMCPY)
        box_to_3d(box, &params->memcpy.copyParams);
    else
        params->memset.dst = box->ends[TO].address;
}

#endif
