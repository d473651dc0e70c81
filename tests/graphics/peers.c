/* A mirrored frame passes between kernels and a peer, such as OpenGL, with no wait by the host. */
#include "board/control.h"
#include "support/support.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    WORDS = 4096,
    ROUNDS = 8,
    DELAY_NS = 2000000
};

/* Most calls are made only here, and the simulator does not look at their handles. */
#define CALL(name, types, ...) EXPECT_OK(((CUresult(*) types)exported(#name))(__VA_ARGS__))

static void *exported(const char *name)
{
    void *function = dlsym(client_handle(), name);
    EXPECT(function);
    return function;
}

static struct {
    uint32_t *frame;
    CUdeviceptr device, scratch;
    CUstream stream;
    CUevent shared;
    uint32_t number, old_words, signals;
} scene;

static void read_frame(void *unused)
{
    (void)unused;
    scene.signals++;
    for (size_t i = 0; i < WORDS; i++)
        scene.old_words += scene.frame[i] != scene.number;
}

static void write_frame(void *unused)
{
    (void)unused;
    /* Late, so that the kernel which reads the frame is queued already. */
    usleep(DELAY_NS / 1000);
    for (size_t i = 0; i < WORDS; i++)
        scene.frame[i] = scene.number;
}

static void play(struct board_peer peer)
{
    if (sim_is_present())
        ((void (*)(struct board_peer))exported("pinshim_board_peer"))(peer);
}

static void leave(void *unused)
{
    (void)unused;
    play((struct board_peer){0});
    cu.EventDestroy(scene.shared);
}

static void start_on_any_driver(void)
{
    size_t size = WORDS * sizeof *scene.frame;

    fixture_kernels();
    scene.frame = mmap(pages_map(size), size, PROT_READ | PROT_WRITE,
                       MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    fixture_register(scene.frame, size, CU_MEMHOSTREGISTER_DEVICEMAP);
    scene.device = fixture_device_pointer(scene.frame);
    scene.scratch = fixture_device_memory(size);
    scene.stream = fixture_stream();
    scene.old_words = scene.signals = 0;
    play((struct board_peer){read_frame, write_frame, NULL});
    EXPECT_OK(cu.EventCreate(&scene.shared, CU_EVENT_INTERPROCESS | CU_EVENT_DISABLE_TIMING));
    test_defer(leave, NULL);
}

static void start(void)
{
    fixture_driver();
    sim_require();
    start_on_any_driver();
}

static void fill(CUstream stream)
{
    /* Late, so that the signal is queued already. */
    EXPECT_OK(kernel_launch(fixture_kernels()->count_u32, stream, scene.scratch, 1, 2, DELAY_NS));
    EXPECT_OK(
        kernel_launch(fixture_kernels()->fill_u32, stream, scene.device, WORDS, scene.number, 0));
}

static void fetch(CUstream stream)
{
    EXPECT_OK(
        kernel_launch(fixture_kernels()->add_u32, stream, scene.scratch, scene.device, WORDS, 0));
}

static void expect_fetched(void)
{
    uint32_t words[WORDS];

    EXPECT_OK(cu.CtxSynchronize());
    EXPECT_OK(cu.MemcpyDtoH(words, scene.scratch, sizeof words));
    for (size_t i = 0; i < WORDS; i++)
        EXPECT_EQ(words[i], scene.number);
}

static void expect_delivered(uint32_t signals)
{
    EXPECT_OK(cu.CtxSynchronize());
    EXPECT_EQ(scene.signals, signals);
    EXPECT_EQ(scene.old_words, 0);
}

typedef void meeting_fn(CUstream stream);

static void check_signal(meeting_fn *signal, bool on_default_stream)
{
    start();
    CUstream stream = on_default_stream ? NULL : scene.stream;
    for (uint32_t round = 1; round <= ROUNDS; round++) {
        scene.number = round;
        fill(stream);
        signal(stream);
        expect_delivered(round);
    }
}

static void check_wait(meeting_fn *wait, bool on_default_stream)
{
    start();
    CUstream stream = on_default_stream ? NULL : scene.stream;
    for (uint32_t round = 1; round <= ROUNDS; round++) {
        scene.number = round;
        wait(stream);
        fetch(stream);
        expect_fetched();
    }
}

#define CASE(name, check, on_default_stream, ...) \
    static void name(CUstream stream)             \
    {                                             \
        (void)stream;                             \
        __VA_ARGS__;                              \
    }                                             \
    TEST(name)                                    \
    {                                             \
        check(name, on_default_stream);           \
    }

CASE(unmapping, check_signal, false,
     CALL(cuGraphicsUnmapResources, (unsigned, void *, CUstream), 1, NULL, stream))
CASE(mapping, check_wait, false,
     CALL(cuGraphicsMapResources, (unsigned, void *, CUstream), 1, NULL, stream))
CASE(unmapping_a_buffer_object, check_signal, true, CALL(cuGLUnmapBufferObject, (unsigned), 1))
CASE(mapping_a_buffer_object, check_wait, true,
     CALL(cuGLMapBufferObject_v2, (CUdeviceptr *, size_t *, unsigned), NULL, NULL, 1))
CASE(unmapping_a_buffer_object_in_a_stream, check_signal, false,
     CALL(cuGLUnmapBufferObjectAsync, (unsigned, CUstream), 1, stream))
CASE(mapping_a_buffer_object_in_a_stream, check_wait, false,
     CALL(cuGLMapBufferObjectAsync_v2, (CUdeviceptr *, size_t *, unsigned, CUstream), NULL, NULL, 1,
          stream))
CASE(presenting, check_signal, false,
     CALL(cuEGLStreamProducerPresentFrame, (void *, CUeglFrame, CUstream *), NULL,
          (CUeglFrame){.planeCount = 1}, &stream))
CASE(presenting_with_no_stream, check_signal, true,
     CALL(cuEGLStreamProducerPresentFrame, (void *, CUeglFrame, CUstream *), NULL,
          (CUeglFrame){.planeCount = 1}, NULL))
CASE(getting_a_frame_back, check_wait, false,
     CALL(cuEGLStreamProducerReturnFrame, (void *, CUeglFrame *, CUstream *), NULL, NULL, &stream))
CASE(releasing, check_signal, false,
     CALL(cuEGLStreamConsumerReleaseFrame, (void *, void *, CUstream *), NULL, NULL, &stream))
CASE(acquiring, check_wait, false,
     CALL(cuEGLStreamConsumerAcquireFrame, (void *, void *, CUstream *, unsigned), NULL, NULL,
          &stream, 0))
CASE(new_recording_for_a_context, check_signal, false,
     CALL(cuCtxRecordEvent, (CUcontext, CUevent), fixture_context(), scene.shared))
CASE(new_waiting_for_a_context, check_wait, false,
     CALL(cuCtxWaitEvent, (CUcontext, CUevent), fixture_context(), scene.shared))

static void await_egl_sync(CUstream stream)
{
    CUevent event = NULL;

    CALL(cuEventCreateFromEGLSync, (CUevent *, void *, unsigned), &event, NULL, 0);
    EXPECT_OK(cu.StreamWaitEvent(stream, event, 0));
    EXPECT_OK(cu.EventDestroy(event));
}

TEST(waiting_for_an_egl_sync)
{
    check_wait(await_egl_sync, false);
}

static CUgraph capture_wait_and_fetch(void)
{
    CUgraph graph = NULL;

    EXPECT_OK(cu.StreamBeginCapture(scene.stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CALL(cuWaitExternalSemaphoresAsync, (void *, void *, unsigned, CUstream), NULL, NULL, 1,
         scene.stream);
    fetch(scene.stream);
    EXPECT_OK(cu.StreamEndCapture(scene.stream, &graph));
    return graph;
}

static size_t node_count(CUgraph graph)
{
    size_t count = 0;

    EXPECT_OK(cu.GraphGetNodes(graph, NULL, &count));
    return count;
}

/* The first round instantiates, and the others update. The graph is left as it was. */
static void launch_as(CUgraphExec *exec, CUgraph graph)
{
    size_t count = node_count(graph);
    CUgraphNode culprit;
    int outcome;

    EXPECT_OK(*exec ? cu.GraphExecUpdate(*exec, graph, &culprit, &outcome)
                    : cu.GraphInstantiate(exec, graph, NULL, NULL, 0));
    EXPECT_EQ(node_count(graph), count);
    EXPECT_OK(cu.GraphLaunch(*exec, scene.stream));
    EXPECT_OK(cu.GraphDestroy(graph));
}

static void check_graph(bool signals, const char *add_node, bool by_event)
{
    CUgraphExec exec = NULL;

    start();
    for (scene.number = 1; scene.number <= ROUNDS; scene.number++) {
        CUgraph inner = NULL, graph = NULL;
        CUgraphNode nodes[2];
        CUresult (*add)(CLIENT_NEW_NODE, void *) = exported(add_node);

        EXPECT_OK(cu.StreamBeginCapture(scene.stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
        (signals ? fill : fetch)(scene.stream);
        EXPECT_OK(cu.StreamEndCapture(scene.stream, &inner));
        EXPECT_OK(cu.GraphCreate(&graph, 0));
        EXPECT_OK(cu.GraphAddChildGraphNode(&nodes[0], graph, NULL, 0, inner));
        EXPECT_OK(cu.GraphDestroy(inner));
        EXPECT_OK(add(&nodes[1], graph, NULL, 0, by_event ? (void *)scene.shared : &scene));
        EXPECT_OK(cu.GraphAddDependencies(graph, &nodes[!signals], &nodes[signals], 1));
        launch_as(&exec, graph);
        if (signals)
            expect_delivered(scene.number);
        else
            expect_fetched();
    }
    EXPECT_OK(cu.GraphExecDestroy(exec));
}

TEST(new_node_that_records)
{
    check_graph(true, "cuGraphAddEventRecordNode", true);
}

TEST(new_node_that_waits_for_an_event)
{
    check_graph(false, "cuGraphAddEventWaitNode", true);
}

TEST(new_node_that_signals)
{
    check_graph(true, "cuGraphAddExternalSemaphoresSignalNode", false);
}

TEST(new_node_that_waits_for_a_semaphore)
{
    check_graph(false, "cuGraphAddExternalSemaphoresWaitNode", false);
}

TEST(new_captured_wait_within_a_child_graph)
{
    CUgraphExec exec = NULL;

    start();
    for (scene.number = 1; scene.number <= ROUNDS; scene.number++) {
        CUgraph inner = capture_wait_and_fetch(), graph = NULL;
        CUgraphNode node;

        EXPECT_OK(cu.GraphCreate(&graph, 0));
        EXPECT_OK(cu.GraphAddChildGraphNode(&node, graph, NULL, 0, inner));
        EXPECT_OK(cu.GraphDestroy(inner));
        launch_as(&exec, graph);
        expect_fetched();
    }
    EXPECT_OK(cu.GraphExecDestroy(exec));
}

/* With no peer to look at the order, this shows that a real driver takes the shim's host nodes. */
TEST(new_graph_with_shared_events_runs_on_any_driver)
{
    CUgraphExec exec = NULL;

    start_on_any_driver();
    for (scene.number = 1; scene.number <= ROUNDS; scene.number++) {
        CUgraph graph = NULL;
        CUgraphNode last, record, wait;
        size_t count = 1;

        EXPECT_OK(cu.StreamBeginCapture(scene.stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
        EXPECT_OK(kernel_launch(fixture_kernels()->fill_u32, scene.stream, scene.device, WORDS,
                                scene.number, 0));
        EXPECT_OK(cu.StreamEndCapture(scene.stream, &graph));
        EXPECT_OK(cu.GraphGetNodes(graph, &last, &count));
        CALL(cuGraphAddEventRecordNode, (CLIENT_NEW_NODE, CUevent), &record, graph, &last, 1,
             scene.shared);
        CALL(cuGraphAddEventWaitNode, (CLIENT_NEW_NODE, CUevent), &wait, graph, &record, 1,
             scene.shared);
        launch_as(&exec, graph);
        fetch(scene.stream);
        expect_fetched();
    }
    EXPECT_OK(cu.GraphExecDestroy(exec));
}
