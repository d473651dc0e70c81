/* Graphs and captures on the simulated driver, beyond what the conformance transcript has. */
#include <pthread.h>
#include <string.h>

#include "boards.h"

static char trace[8];

static void note(void *letter)
{
    trace[strlen(trace)] = *(const char *)letter;
}

static CUgraphNode add_note(CUgraph graph, const char *letter, CUgraphNode after)
{
    CUgraphNode node;
    EXPECT_OK(cu.GraphAddHostNode(&node, graph, &after, after != NULL,
                                  &(CUDA_HOST_NODE_PARAMS){note, (void *)letter}));
    return node;
}

static CUgraph new_graph(void)
{
    CUgraph graph;
    fixture_context();
    EXPECT_OK(cu.GraphCreate(&graph, 0));
    return graph;
}

/* The executable graph must not need the graph, nor its queued work the executable graph. */
static void expect_trace(CUgraph graph, const char *wanted)
{
    CUgraphExec exec;
    memset(trace, 0, sizeof trace);
    EXPECT_OK(cu.GraphInstantiate(&exec, graph, NULL, NULL, 0));
    EXPECT_OK(cu.GraphDestroy(graph));
    EXPECT_OK(cu.GraphLaunch(exec, NULL));
    EXPECT_OK(cu.GraphExecDestroy(exec));
    EXPECT_OK(cu.CtxSynchronize());
    EXPECT_BYTES(trace, wanted, strlen(wanted) + 1);
}

TEST(a_missing_edge_shows)
{
    CUgraph graph = new_graph();
    add_note(graph, "a", NULL);
    add_note(graph, "b", NULL);
    expect_trace(graph, "ba");
}

TEST(a_child_graph_is_a_copy)
{
    CUgraph graph = new_graph(), child = new_graph();
    CUgraphNode first = add_note(graph, "a", NULL), nested;
    add_note(child, "c", add_note(child, "b", NULL));
    EXPECT_OK(cu.GraphAddChildGraphNode(&nested, graph, &first, 1, child));
    EXPECT_OK(cu.GraphDestroy(child));
    add_note(graph, "d", nested);
    expect_trace(graph, "abcd");
}

TEST(a_cycle_is_refused)
{
    CUgraphExec exec;
    CUgraph graph = new_graph();
    CUgraphNode first = add_note(graph, "a", NULL), second = add_note(graph, "b", first);
    EXPECT_OK(cu.GraphAddDependencies(graph, &second, &first, 1));
    EXPECT_EQ(cu.GraphInstantiate(&exec, graph, NULL, NULL, 0), CUDA_ERROR_INVALID_VALUE);
    EXPECT_OK(cu.GraphDestroyNode(second));
    expect_trace(graph, "a");
}

static CUresult capture_branch(bool join, CUgraph *graph)
{
    CUevent event;
    fixture_context();
    CUstream origin = fixture_stream(), branch = fixture_stream();
    EXPECT_OK(cu.EventCreate(&event, 0));
    EXPECT_OK(cu.StreamBeginCapture(origin, CU_STREAM_CAPTURE_MODE_GLOBAL));
    EXPECT_OK(cu.LaunchHostFunc(origin, note, "a"));
    EXPECT_OK(cu.EventRecord(event, origin));
    EXPECT_OK(cu.StreamWaitEvent(branch, event, 0));
    EXPECT_OK(cu.LaunchHostFunc(branch, note, "b"));
    EXPECT_OK(cu.EventRecord(event, branch));
    if (join)
        EXPECT_OK(cu.StreamWaitEvent(origin, event, 0));
    EXPECT_OK(cu.LaunchHostFunc(origin, note, "c"));
    EXPECT_OK(cu.EventDestroy(event));
    return cu.StreamEndCapture(origin, graph);
}

TEST(a_capture_spreads_by_events_and_must_be_joined)
{
    const CUresult unjoined = 904;
    CUgraph graph;
    EXPECT_EQ(capture_branch(false, &graph), unjoined);
    EXPECT_OK(capture_branch(true, &graph));
    expect_trace(graph, "abc");
}

/* Gives the result of a call that captures forbid, made in the mode that `data` points to. */
static void *unsafe_call(void *data)
{
    int mode = *(int *)data;
    EXPECT_OK(cu.ThreadExchangeStreamCaptureMode(&mode));
    *(int *)data = cu.MemFreeHost(NULL);
    EXPECT_OK(cu.ThreadExchangeStreamCaptureMode(&mode));
    return NULL;
}

static void expect_forbidden(int capture_mode, int thread_mode, bool other_thread, bool forbidden)
{
    pthread_t thread;
    CUgraph graph;
    CUstream stream = fixture_stream();
    int data = thread_mode;
    test_note("capture mode %d, thread mode %d, other thread %d", capture_mode, data, other_thread);
    EXPECT_OK(cu.StreamBeginCapture(stream, capture_mode));
    if (other_thread) {
        EXPECT_OK(pthread_create(&thread, NULL, unsafe_call, &data));
        EXPECT_OK(pthread_join(thread, NULL));
    } else {
        unsafe_call(&data);
    }
    EXPECT_EQ(data, forbidden ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : 0);
    EXPECT_EQ(cu.StreamEndCapture(stream, &graph),
              forbidden ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : 0);
}

TEST(capture_modes)
{
    enum {
        GLOBAL,
        LOCAL,
        RELAXED
    };
    fixture_context();
    expect_forbidden(GLOBAL, GLOBAL, true, true);
    expect_forbidden(GLOBAL, LOCAL, true, false);
    expect_forbidden(GLOBAL, RELAXED, false, false);
    expect_forbidden(LOCAL, GLOBAL, true, false);
    expect_forbidden(LOCAL, GLOBAL, false, true);
    expect_forbidden(RELAXED, GLOBAL, false, false);
}
