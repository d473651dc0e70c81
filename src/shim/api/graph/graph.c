/* Adds and updates graph nodes that name rescued memory or a host function. */
#include "shim/api/graph/kept_address.h"
#include "shim/api/graph/kernel_node.h"
#include "shim/api/graph/node.h"
#include "shim/api/graph/node_record.h"
#include "shim/api/graph/node_split.h"
#include "shim/api/memop.h"
#include "shim/order/host_function.h"
#include "util/log.h"

#include <stdlib.h>

struct change {
    struct call *call;
    struct node_edit edit;
    int form;
    CUgraphNodeParams params; /* the call now points into this */
    struct node_record record;
};

static CUcontext context_of(const CUgraphNodeParams *params)
{
    CUcontext context =
        params->type == CU_GRAPH_NODE_TYPE_MEMCPY ? params->memcpy.copyCtx : params->memset.ctx;

    return context ? context : context_current();
}

/* What the driver cannot update in a child graph, it calls an invalid value in a plain node. */
static CUresult update_in_exec(const struct node_edit *edit, CUgraph graph)
{
    enum {
        GRAPH_EXEC_UPDATE_FAILURE = 910
    };
    CUresult result = DRIVER(GraphExecChildGraphNodeSetParams, edit->exec, edit->node, graph);

    return result == GRAPH_EXEC_UPDATE_FAILURE ? CUDA_ERROR_INVALID_VALUE : result;
}

/* `graph` has the parts already, which proves that the driver takes them. */
static CUresult apply_split(struct change *change, const struct transfer *transfer, CUgraph graph)
{
    const struct node_edit *edit = &change->edit;
    CUgraph embedded = NULL;

    if (edit->action == NODE_SET_IN_EXEC)
        return update_in_exec(edit, graph);
    if (edit->action == NODE_ADD && change->form != GENERIC_NODE)
        return DRIVER(GraphAddChildGraphNode, edit->added, edit->graph, edit->dependencies,
                      edit->dependency_count, graph);
    if (edit->action == NODE_ADD) {
        change->params = (CUgraphNodeParams){.type = CU_GRAPH_NODE_TYPE_GRAPH};
        change->params.graph.graph = graph;
        return call_forward(change->call);
    }

    CUresult result = DRIVER(GraphChildGraphNodeGetGraph, edit->node, &embedded);
    return result ? result
                  : node_split_build(embedded, transfer, context_of(&change->params), false,
                                     &change->record.parts);
}

static CUresult change_as_split(struct change *change, struct transfer *transfer)
{
    CUgraph graph = NULL;
    CUresult result =
        box_is_empty(&transfer->box) ? CUDA_ERROR_INVALID_VALUE : transfer_check_whole(transfer);

    if (result || (result = DRIVER(GraphCreate, &graph, 0)))
        return result;
    result = node_split_build(graph, transfer, context_of(&change->params),
                              change->edit.action != NODE_SET_IN_EXEC, &change->record.parts);
    if (!result)
        result = apply_split(change, transfer, graph);
    DRIVER(GraphDestroy, graph);
    return result;
}

static CUresult address_as_one(struct change *change, struct transfer *transfer)
{
    struct box box;

    if (!transfer_as_one(transfer, &box)) {
        if (transfer_check_whole(transfer))
            return CUDA_ERROR_INVALID_VALUE;
        log_line(LOG_ERROR, "a graph node that was made for other memory cannot be updated to "
                            "cross a seam (--strategy mapped has none)");
        return CUDA_ERROR_NOT_SUPPORTED;
    }
    node_set_box(&change->params, &box);
    for (enum side side = FROM; side < SIDES; side++)
        change->record.translated[side] = box.ends[side].address;
    return CUDA_SUCCESS;
}

static CUresult remember(const struct change *change, bool changed)
{
    const struct node_edit *edit = &change->edit;

    if (edit->action == NODE_SET_IN_EXEC)
        return CUDA_SUCCESS;
    if (!changed) {
        node_record_drop(node_edited(edit));
    } else if (!node_record_put(node_edited(edit), &change->record) && edit->action == NODE_ADD) {
        DRIVER(GraphDestroyNode, *edit->added);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    return CUDA_SUCCESS;
}

static CUresult change_transfer(struct change *change)
{
    bool adding = change->edit.action == NODE_ADD;
    struct box box = node_box(&change->params);
    struct transfer transfer;

    if (adding || !node_record_get(change->edit.node, &change->record))
        change->record.parts = 0;
    if (change->record.parts && change->record.params.type != change->params.type)
        return CUDA_ERROR_INVALID_VALUE;
    change->record.params = change->params;
    change->record.memops = NULL;
    change->record.arguments = NULL;

    bool readdressed = api_use_device_addresses(&box, true);
    CUresult result = transfer_prepare(&box, true);
    if (result || (result = transfer_open(&transfer, &box, false)))
        return result;
    /* Even a node that crosses no seam yet, since an update may move it across one. */
    bool split = adding ? transfer_has_seams(&transfer) : change->record.parts != 0;
    result = (split ? change_as_split : address_as_one)(change, &transfer);
    bool changed = split || readdressed || transfer_is_rescued(&transfer);
    transfer_close(&transfer);
    if (!result && !split)
        result = kept_edit(change->call, &change->edit, &change->params);
    return result ? result : remember(change, changed);
}

/* Without this list a read-back has to guess which of its two addresses a word was given by. */
static void remember_memops(CUgraphNode node, const CUDA_BATCH_MEM_OP_NODE_PARAMS *given)
{
    struct node_record record = {
        .params = {.type = CU_GRAPH_NODE_TYPE_BATCH_MEM_OP, .memOp.count = given->count},
        .memops = calloc(given->count, sizeof *record.memops)};

    if (record.memops)
        memcpy(record.memops, given->paramArray, given->count * sizeof *record.memops);
    if (!record.memops || !node_record_put(node, &record)) {
        free(record.memops);
        node_record_drop(node);
    }
}

static CUresult change_memops(struct change *change)
{
    CUDA_BATCH_MEM_OP_NODE_PARAMS *params = &change->params.memOp;
    const CUDA_BATCH_MEM_OP_NODE_PARAMS given = *params;

    if (!params->count || !params->paramArray)
        return call_forward(change->call);

    CUresult result = memops_translate(&params->paramArray, params->count, NULL);
    if (!result) {
        result = kept_edit(change->call, &change->edit, &change->params);
        free(params->paramArray);
    }
    if (!result && change->edit.action != NODE_SET_IN_EXEC)
        remember_memops(node_edited(&change->edit), &given);
    return result;
}

static bool concerns_shim(int type)
{
    if (type == CU_GRAPH_NODE_TYPE_HOST)
        return work_is_followed();
    return table_is_needed() &&
           (type == CU_GRAPH_NODE_TYPE_KERNEL || type == CU_GRAPH_NODE_TYPE_MEMCPY ||
            type == CU_GRAPH_NODE_TYPE_MEMSET || type == CU_GRAPH_NODE_TYPE_BATCH_MEM_OP);
}

CUresult api_node_edit(struct call *call, struct node_edit edit, int type, void *params,
                       CUcontext context)
{
    const void *given = (const void *)address_in(params);
    struct change change = {
        .call = call, .edit = edit, .form = type, .params.type = node_type_of(type)};
    size_t size;
    void *fields = node_fields(&change.params, type, &size);

    if (!given || !concerns_shim(type == GENERIC_NODE ? *(const int *)given : change.params.type))
        return call_forward(call);
    if (type == CU_GRAPH_NODE_TYPE_MEMCPY)
        change.params.memcpy.copyCtx = context;
    else if (type == CU_GRAPH_NODE_TYPE_MEMSET)
        change.params.memset.ctx = context;
    memcpy(fields, given, size);
    set_address(params, (uintptr_t)fields);

    if (change.params.type == CU_GRAPH_NODE_TYPE_KERNEL)
        return kernel_node_change(call, &edit, &change.params);
    if (node_is_transfer(&change.params))
        return change_transfer(&change);
    if (change.params.type == CU_GRAPH_NODE_TYPE_BATCH_MEM_OP)
        return change_memops(&change);
    return host_function_wrap_node(&change.params.host) ? call_forward(call)
                                                        : CUDA_ERROR_OUT_OF_MEMORY;
}
