#include "shim/api/graph/outside_order.h"

#include "shim/api/graph/node.h"
#include "shim/order/host_function.h"

#include <stdlib.h>

struct carrier {
    struct carrier *next;
    CUgraphNode node;
};

/* Its wrapper does the work. */
static void do_nothing(void *unused)
{
    (void)unused;
}

static enum work_kind kind_of(CUgraphNode node)
{
    CUevent event = NULL;
    int type = node_type(node);

    if (type == CU_GRAPH_NODE_TYPE_EVENT_RECORD)
        DRIVER(GraphEventRecordNodeGetEvent, node, &event);
    if (type == CU_GRAPH_NODE_TYPE_WAIT_EVENT)
        DRIVER(GraphEventWaitNodeGetEvent, node, &event);
    if (event && api_event_is_shared(event))
        return type == CU_GRAPH_NODE_TYPE_EVENT_RECORD ? WORK_SIGNAL : WORK_AWAIT;
    if (type == CU_GRAPH_NODE_TYPE_EXT_SEMAS_SIGNAL)
        return WORK_SIGNAL;
    return type == CU_GRAPH_NODE_TYPE_EXT_SEMAS_WAIT ? WORK_AWAIT : WORK_PLAIN;
}

/* The nodes that come just before a signal, or just after a wait. */
static CUresult neighbours(CUgraphNode node, bool signals, CUgraphNode *nodes, size_t *count)
{
    return signals ? DRIVER(GraphNodeGetDependencies, node, nodes, count)
                   : DRIVER(GraphNodeGetDependentNodes, node, nodes, count);
}

static CUresult add_edge(CUgraph graph, CUgraphNode inner, CUgraphNode outer, bool signals)
{
    return DRIVER(GraphAddDependencies, graph, signals ? &inner : &outer, signals ? &outer : &inner,
                  1);
}

static CUresult add_carrier(CUgraph graph, CUgraphNode node, bool signals, void *data)
{
    size_t count = 0;
    CUresult result = neighbours(node, signals, NULL, &count);
    CUgraphNode *nodes = calloc(count + 1, sizeof(CUgraphNode));
    struct carrier **carriers = data, *carrier = calloc(1, sizeof *carrier);
    CUDA_HOST_NODE_PARAMS params = {do_nothing, NULL};

    if (carrier) {
        carrier->next = *carriers;
        *carriers = carrier;
    }
    if (!nodes || !carrier || !host_function_wrap_node(&params))
        result = CUDA_ERROR_OUT_OF_MEMORY;
    if (!result && count)
        result = neighbours(node, signals, nodes, &count);
    if (!result && !(result = DRIVER(GraphAddHostNode, &carrier->node, graph, NULL, 0, &params)))
        result = add_edge(graph, carrier->node, node, signals);
    for (size_t i = 0; i < count && !result; i++)
        result = add_edge(graph, nodes[i], carrier->node, signals);
    free(nodes);
    return result;
}

/* Memory operations may set flags and wait for them, and an update may change which. */
static CUresult add_carriers(CUgraph graph, CUgraphNode node, void *data)
{
    bool is_both = node_type(node) == CU_GRAPH_NODE_TYPE_BATCH_MEM_OP;
    enum work_kind kind = kind_of(node);
    CUresult result = CUDA_SUCCESS;

    if (is_both || kind == WORK_SIGNAL)
        result = add_carrier(graph, node, true, data);
    if (!result && (is_both || kind == WORK_AWAIT))
        result = add_carrier(graph, node, false, data);
    return result;
}

CUresult outside_order_forward(struct call *call, CUgraph graph)
{
    /* It never turns false again, since an update must have the shape of the graph before it. */
    static atomic_bool had_mirror;
    struct carrier *carriers = NULL;

    if (work_has_mirrors())
        had_mirror = true;

    CUresult result = had_mirror ? graph_walk(graph, add_carriers, &carriers) : CUDA_SUCCESS;
    /* With no carrier, a failure is that of a wrong handle, which the driver must answer. */
    if (!result || !carriers)
        result = call_forward(call);
    for (struct carrier *next; carriers; carriers = next) {
        next = carriers->next;
        if (carriers->node)
            DRIVER_UNDO(GraphDestroyNode, carriers->node);
        free(carriers);
    }
    return result;
}
