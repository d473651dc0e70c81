/* Graph nodes that are added, read back and updated, by their own calls and by the generic ones. */
#include "families.h"
#include "graphs.h"

static CUgraph graph;
static CUgraphNode node;
static CUgraphExec executable;

static CUgraph new_graph(void)
{
    NEED(cu.GraphCreate(&graph, 0));
    return graph;
}

/* After a call that adds or changes `node`. */
static void changed(const char *call, CUresult result)
{
    answer_code(call, result);
    if (result != CUDA_SUCCESS)
        return;
    answer_node(text("%s, read back", call), node);
    answer_replay(text("%s, replay", call), graph);
}

/* After a call that changes `executable`, which must still run if the change was refused. */
static void updated(const char *call, CUresult result)
{
    answer_code(call, result);
    QUEUED(text("%s, replay", call), cu.GraphLaunch(executable, stream));
}

static void finish(void)
{
    NEED(cu.GraphExecDestroy(executable));
    NEED(cu.GraphDestroy(graph));
}

static void replay_clone(void)
{
    CUgraph clone = NULL;
    CUgraphNode twin = NULL;

    NEED(cu.GraphClone(&clone, graph));
    NEED(cu.GraphNodeFindInClone(&twin, node, clone));
    answer_node("clone, read back", twin);
    answer_replay("clone, replay", clone);
    NEED(cu.GraphDestroy(clone));
}

static void copy_nodes(void)
{
    struct shape shape = shape_line();
    CUDA_MEMCPY3D line = upload_3d(shape);
    CUDA_MEMCPY3D layers = download_3d(shape_layers(subject_type()));
    CUgraphNode unused = NULL;

    changed("add copy", cu.GraphAddMemcpyNode(&node, new_graph(), NULL, 0, &line, context));
    executable = instantiate(graph);
    shape.strided.address += 5;
    line = upload_3d(shape);
    updated("move copy", cu.GraphExecMemcpyNodeSetParams(executable, node, &line, context));
    line.WidthInBytes = 100;
    updated("shorten copy", cu.GraphExecMemcpyNodeSetParams(executable, node, &line, context));
    line.srcMemoryType = CU_MEMORYTYPE_UNIFIED;
    line.srcDevice = range.address;
    answer_code("change copy's type",
                cu.GraphExecMemcpyNodeSetParams(executable, node, &line, context));
    shape.strided.address++;
    line = upload_3d(shape);
    updated("move copy too far", cu.GraphExecMemcpyNodeSetParams(executable, node, &line, context));
    answer_code("add copy too far", cu.GraphAddMemcpyNode(&unused, graph, NULL, 0, &line, context));
    answer_code("set copy too far", cu.GraphMemcpyNodeSetParams(node, &line));
    changed("set copy", cu.GraphMemcpyNodeSetParams(node, &layers));
    replay_clone();
    finish();
}

static void growing_copy_node(void)
{
    CUDA_MEMCPY3D whole = download_3d(shape_line());
    CUDA_MEMCPY3D start = whole;
    CUgraphNode culprit = NULL;
    int verdict = 0;

    start.WidthInBytes = 100;
    NEED(cu.GraphAddMemcpyNode(&node, new_graph(), NULL, 0, &start, context));
    executable = instantiate(graph);
    updated("lengthen copy", cu.GraphExecMemcpyNodeSetParams(executable, node, &whole, context));
    whole.WidthInBytes--;
    NEED(cu.GraphMemcpyNodeSetParams(node, &whole));
    updated("update from the graph", cu.GraphExecUpdate(executable, graph, &culprit, &verdict));
    finish();
}

static void memset_nodes(void)
{
    CUDA_MEMSET_NODE_PARAMS line = {range.address + range_lead(), 0, 0x01020304, 4,
                                    2 * range_words() - 1,        1};
    CUDA_MEMSET_NODE_PARAMS rows = {range.address,           odd_pitch(), 5, 1, odd_pitch() - 2,
                                    range.size / odd_pitch()};

    changed("add memset", cu.GraphAddMemsetNode(&node, new_graph(), NULL, 0, &line, context));
    executable = instantiate(graph);
    line.dst += 4;
    line.value++;
    updated("move memset", cu.GraphExecMemsetNodeSetParams(executable, node, &line, context));
    changed("set memset", cu.GraphMemsetNodeSetParams(node, &rows));
    rows.height += 2;
    answer_code("set memset too far", cu.GraphMemsetNodeSetParams(node, &rows));
    finish();
}

static void memop_nodes(void)
{
    CUstreamBatchMemOpParams write =
        memop(CU_STREAM_MEM_OP_WRITE_VALUE_32, range.address + range_lead(), 7);
    CUDA_BATCH_MEM_OP_NODE_PARAMS batch = {context, 1, &write, 0};

    changed("add memop", cu.GraphAddBatchMemOpNode(&node, new_graph(), NULL, 0, &batch));
    executable = instantiate(graph);
    write.writeValue.address += 8 * (range_words() - 1);
    updated("move memop", cu.GraphExecBatchMemOpNodeSetParams(executable, node, &batch));
    changed("set memop", cu.GraphBatchMemOpNodeSetParams(node, &batch));
    finish();
}

static void generic_nodes(void)
{
    CUgraphNodeParams copy = {.type = CU_GRAPH_NODE_TYPE_MEMCPY};
    CUgraphNodeParams set = {.type = CU_GRAPH_NODE_TYPE_MEMSET};

    copy.memcpy.copyCtx = context;
    copy.memcpy.copyParams = download_3d(shape_line());
    changed("add generic copy", cu.GraphAddNode(&node, new_graph(), NULL, NULL, 0, &copy));
    executable = instantiate(graph);
    copy.memcpy.copyParams.WidthInBytes -= 7;
    updated("shorten generic copy", cu.GraphExecNodeSetParams(executable, node, &copy));
    copy.memcpy.copyParams = upload_3d(shape_rows(subject_type()));
    changed("set generic copy", cu.GraphNodeSetParams(node, &copy));
    finish();

    set.memset.dst = range.address;
    set.memset.value = 6;
    set.memset.elementSize = 1;
    set.memset.width = range.size;
    set.memset.height = 1;
    set.memset.ctx = context;
    changed("add generic memset, 12.2", cu.GraphAddNode_v1(&node, new_graph(), NULL, 0, &set));
    NEED(cu.GraphDestroy(graph));
}

static void all_nodes(void)
{
    copy_nodes();
    growing_copy_node();
    memset_nodes();
    memop_nodes();
    generic_nodes();
}

void node_calls(void)
{
    for_each_subject(all_nodes);
}
