/* Nothing that the shim queues or asks gets into a capture, or invalidates one. */
#include "scene.h"

TEST(a_captured_launch_gains_no_node_and_each_replay_is_pushed)
{
    struct frame frame = frame_register(FRAME, MAPPED);
    CUstream stream = fixture_stream();
    CUgraph graph = NULL;
    size_t nodes = 0;

    EXPECT_OK(cu.StreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    EXPECT_OK(kernel_launch(fixture_kernels()->add_u32, stream, frame.device, frame.device, 1, 1));
    EXPECT_OK(cu.StreamEndCapture(stream, &graph));
    EXPECT_OK(cu.GraphGetNodes(graph, NULL, &nodes));
    EXPECT_EQ(nodes, 1);

    CUgraphExec exec = work_instantiate(graph);
    for (uint32_t i = 10; i < 50; i += 10) {
        frame.words[0] = i;
        EXPECT_OK(cu.GraphLaunch(exec, stream));
        EXPECT_OK(cu.StreamSynchronize(stream));
        EXPECT_EQ(frame.words[0], i + 1);
    }
}

TEST(a_stream_can_join_a_capture_beside_unfinished_work)
{
    struct frame frame = frame_register(64 * KIB, MAPPED);
    CUstream origin = fixture_stream(), side = fixture_stream(), busy = fixture_stream();
    CUevent event = NULL;
    uint32_t *hold = stream_hold(busy);

    launch_bystander(busy);
    EXPECT_OK(cu.EventCreate(&event, CU_EVENT_DISABLE_TIMING));
    EXPECT_OK(cu.StreamBeginCapture(origin, CU_STREAM_CAPTURE_MODE_GLOBAL));
    EXPECT_OK(cu.EventRecord(event, origin));
    EXPECT_OK(cu.StreamWaitEvent(side, event, 0));
    EXPECT_OK(kernel_launch(fixture_kernels()->fill_u32, side, frame.device, 1, 9, 0));
    /* Long enough for the shim to ask about every stream that it takes for busy. */
    sleep_ns(30 * MILLISECOND);
    EXPECT_OK(cu.EventRecord(event, side));
    EXPECT_OK(cu.StreamWaitEvent(origin, event, 0));

    CUgraphExec graph = work_end_capture(origin);
    word_store(hold, 1);
    EXPECT_OK(cu.GraphLaunch(graph, origin));
    EXPECT_OK(cu.StreamSynchronize(origin));
    EXPECT_EQ(frame.words[0], 9);
    EXPECT_OK(cu.EventDestroy(event));
}

struct launcher {
    CUdeviceptr word;
    uint32_t stop;
};

static void *launch_on_own_stream(void *data)
{
    struct launcher *launcher = data;
    int relaxed = CU_STREAM_CAPTURE_MODE_RELAXED;

    EXPECT_OK(cu.ThreadExchangeStreamCaptureMode(&relaxed));
    while (!word_load(&launcher->stop)) {
        EXPECT_OK(kernel_launch(fixture_kernels()->fill_u32, CU_STREAM_PER_THREAD, launcher->word,
                                1, 0, 0));
        EXPECT_OK(cu.StreamSynchronize(CU_STREAM_PER_THREAD));
    }
    return NULL;
}

TEST_ALONE(unregistering_during_a_capture_copes_with_another_threads_launches)
{
    fixture_kernels();

    struct launcher launcher = {fixture_device_memory(sizeof(uint32_t)), 0};
    uint8_t *pages = pages_map(page_size());
    CUstream captured = fixture_stream();
    int relaxed = CU_STREAM_CAPTURE_MODE_RELAXED;
    int failures = 0;

    EXPECT_OK(cu.ThreadExchangeStreamCaptureMode(&relaxed));
    EXPECT_OK(cu.StreamBeginCapture(captured, CU_STREAM_CAPTURE_MODE_RELAXED));
    pthread_t thread = thread_start(launch_on_own_stream, &launcher);
    for (uint64_t end = now_ns() + 500 * MILLISECOND; now_ns() < end && !failures;)
        failures += cu.MemHostRegister(pages, 64, 0) || cu.MemHostUnregister(pages);
    word_store(&launcher.stop, 1);
    pthread_join(thread, NULL);
    work_end_capture(captured);
    EXPECT_EQ(failures, 0);
}

static void *capture_again_and_again(void *data)
{
    struct launcher *launcher = data;
    CUstream stream = NULL;
    CUgraph graph = NULL;

    EXPECT_OK(cu.CtxSetCurrent(fixture_context()));
    EXPECT_OK(cu.StreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    while (!word_load(&launcher->stop)) {
        EXPECT_OK(kernel_launch(fixture_kernels()->fill_u32, stream, launcher->word, 1, 0, 0));
        EXPECT_OK(cu.StreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
        sleep_ns(20000);
        EXPECT_OK(cu.StreamEndCapture(stream, &graph));
        EXPECT_OK(cu.GraphDestroy(graph));
        sleep_ns(20000);
    }
    return NULL;
}

TEST_ALONE(unregistering_spares_a_capture_that_begins_just_then)
{
    fixture_kernels();

    struct launcher launcher = {fixture_device_memory(sizeof(uint32_t)), 0};
    uint8_t *pages = pages_map(page_size());
    pthread_t thread = thread_start(capture_again_and_again, &launcher);
    int failures = 0;

    for (uint64_t end = now_ns() + 500 * MILLISECOND; now_ns() < end && !failures;)
        failures += cu.MemHostRegister(pages, 64, 0) || cu.MemHostUnregister(pages);
    word_store(&launcher.stop, 1);
    pthread_join(thread, NULL);
    EXPECT_EQ(failures, 0);
}
