/* Instantiated graphs, which fix their nodes' addresses: made, updated, launched and destroyed. */
#include "shim/api/graph/kept_address.h"
#include "shim/api/graph/kernel_node.h"
#include "shim/api/graph/node.h"
#include "shim/api/graph/outside_order.h"
#include "shim/registry/translation.h"
#include "util/log.h"

/* On a desktop a node may be made before its range is registered, or registered again. */
static CUresult refresh(CUgraph owner, CUgraphNode node, void *unused)
{
    (void)owner, (void)unused;
    return node_type(node) == CU_GRAPH_NODE_TYPE_KERNEL ? kernel_node_refresh(node) : CUDA_SUCCESS;
}

struct destination {
    CUgraphExec exec;
    CUgraphNode child;
};

static CUresult keep_in_exec(CUgraph owner, CUgraphNode node, void *data)
{
    const struct destination *to = data;

    (void)owner;
    kept_copy(to->exec, to->child ? to->child : node, node);
    return CUDA_SUCCESS;
}

CUresult api_exec_take(struct call *call, const CUgraphExec *exec, CUgraphNode child, CUgraph graph)
{
    if (!graph)
        return call_forward(call);
    if (translation_any() && graph_walk(graph, refresh, NULL) == CUDA_ERROR_OUT_OF_MEMORY)
        return CUDA_ERROR_OUT_OF_MEMORY;

    CUresult result = outside_order_forward(call, graph);
    if (!result && kept_any()) {
        kept_drop(*exec, child);
        graph_walk(graph, keep_in_exec, &(struct destination){*exec, child});
    }
    return result;
}

CUresult api_exec_launch(struct call *call, CUgraphExec exec, CUstream stream)
{
    uintptr_t host = kept_astray(exec);

    registry_alias_lasting();
    if (!host)
        return call_queue(call, stream, WORK_GRAPH);
    log_line(LOG_ERROR,
             "a graph is not launched: it uses %#zx, whose range was unregistered and has lost its "
             "device address (register the same bytes, then update the node or capture it again)",
             (size_t)host);
    return CUDA_ERROR_ILLEGAL_STATE;
}

CUresult api_exec_destroy(struct call *call, CUgraphExec exec)
{
    kept_drop(exec, NULL);
    return call_forward(call);
}
