#include "graph.h"

static void graph_release(void *graph)
{
    cu.GraphDestroy(graph);
}

static void exec_release(void *exec)
{
    cu.GraphExecDestroy(exec);
}

static void capture_abandon(void *stream)
{
    CUgraph graph = NULL;
    int status = CU_STREAM_CAPTURE_STATUS_NONE;
    cu.StreamIsCapturing(stream, &status);
    if (status != CU_STREAM_CAPTURE_STATUS_NONE && cu.StreamEndCapture(stream, &graph) == 0)
        graph_release(graph);
}

CUgraph graph_create(void)
{
    CUgraph graph = NULL;
    EXPECT_OK(cu.GraphCreate(&graph, 0));
    test_defer(graph_release, graph);
    return graph;
}

CUgraph graph_clone(CUgraph original)
{
    CUgraph graph = NULL;
    EXPECT_OK(cu.GraphClone(&graph, original));
    test_defer(graph_release, graph);
    return graph;
}

void graph_begin_capture(struct scene *scene)
{
    EXPECT_OK(cu.StreamBeginCapture(scene->stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    test_defer_first(capture_abandon, scene->stream);
}

CUgraph graph_end_capture(struct scene *scene)
{
    CUgraph graph = NULL;
    EXPECT_OK(cu.StreamEndCapture(scene->stream, &graph));
    test_defer(graph_release, graph);
    return graph;
}

CUgraphExec graph_instantiate(CUgraph graph)
{
    CUgraphExec exec = NULL;
    EXPECT_OK(cu.GraphInstantiate(&exec, graph, NULL, NULL, 0));
    test_defer(exec_release, exec);
    return exec;
}

void graph_run(struct scene *scene, CUgraphExec exec)
{
    const struct client_calls *calls = scene_below(scene, 2) ? &cu : &cu_per_thread;
    EXPECT_OK(calls->GraphLaunch(exec, scene->stream));
    EXPECT_OK(cu.StreamSynchronize(scene->stream));
}
