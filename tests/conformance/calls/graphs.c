#include "graphs.h"

CUgraphExec instantiate(CUgraph graph)
{
    CUgraphExec executable = NULL;

    NEED(cu.GraphInstantiateWithFlags(&executable, graph, 0));
    return executable;
}

void answer_replay(const char *call, CUgraph graph)
{
    CUgraphExec executable = instantiate(graph);

    QUEUED(call, cu.GraphLaunch(executable, stream));
    NEED(cu.GraphExecDestroy(executable));
}

/* The field that the type does not select may hold anything. */
static const char *describe_pointer(int type, const void *host, CUdeviceptr device)
{
    return text("type %d %s", type,
                locate(type == CU_MEMORYTYPE_HOST ? client_address(host) : device));
}

static const char *describe_copy(CUgraphNode node)
{
    CUDA_MEMCPY3D copy = {0};
    CUresult result = cu.GraphMemcpyNodeGetParams(node, &copy);

    return text("%d copy %zux%zux%zu from %s at %zu,%zu,%zu in %zux%zu to %s at %zu,%zu,%zu in "
                "%zux%zu",
                result, copy.WidthInBytes, copy.Height, copy.Depth,
                describe_pointer(copy.srcMemoryType, copy.srcHost, copy.srcDevice),
                copy.srcXInBytes, copy.srcY, copy.srcZ, copy.srcPitch, copy.srcHeight,
                describe_pointer(copy.dstMemoryType, copy.dstHost, copy.dstDevice),
                copy.dstXInBytes, copy.dstY, copy.dstZ, copy.dstPitch, copy.dstHeight);
}

static const char *describe_memset(CUgraphNode node)
{
    CUDA_MEMSET_NODE_PARAMS set = {0};
    CUresult result = cu.GraphMemsetNodeGetParams(node, &set);

    return text("%d memset %zux%zu of %u bytes %#x at %s pitch %zu", result, set.width, set.height,
                set.elementSize, set.value, locate(set.dst), set.pitch);
}

static const char *describe_memops(CUgraphNode node)
{
    CUDA_BATCH_MEM_OP_NODE_PARAMS batch = {0};
    CUresult result = cu.GraphBatchMemOpNodeGetParams(node, &batch);

    return text("%d memops %u from %s", result, batch.count,
                locate(batch.count ? batch.paramArray[0].writeValue.address : 0));
}

void answer_node(const char *call, CUgraphNode node)
{
    int type = -1;

    NEED(cu.GraphNodeGetType(node, &type));
    if (type == CU_GRAPH_NODE_TYPE_MEMCPY)
        answer(call, "%s", describe_copy(node));
    else if (type == CU_GRAPH_NODE_TYPE_MEMSET)
        answer(call, "%s", describe_memset(node));
    else if (type == CU_GRAPH_NODE_TYPE_BATCH_MEM_OP)
        answer(call, "%s", describe_memops(node));
    else
        answer(call, "a node of type %d", type);
}
