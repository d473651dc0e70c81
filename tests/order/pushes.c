/* A push that many launches share is in time for each, and holds up nothing that it should not. */
#include "scene.h"

#define MAPPED CU_MEMHOSTREGISTER_DEVICEMAP

TEST(each_launch_sees_the_writes_before_it_on_any_stream)
{
    enum {
        LAUNCHES = 300,
        STRIDE = FRAME / sizeof(uint32_t) / LAUNCHES
    };
    struct frame frame = frame_register(FRAME, MAPPED);
    CUstream streams[] = {fixture_stream(), fixture_stream(), NULL, CU_STREAM_PER_THREAD};

    /* Downwards, so that a push which is under way has passed the word already. */
    for (uint32_t i = LAUNCHES; i--;) {
        CUdeviceptr word = frame.device + (size_t)i * STRIDE * sizeof(uint32_t);
        frame.words[i * STRIDE] = i + 1;
        EXPECT_OK(kernel_launch(fixture_kernels()->add_u32, streams[i % COUNT_OF(streams)],
                                word + 4, word, 1, 0));
        sleep_ns(i % 7 * 20000);
    }
    EXPECT_OK(cu.CtxSynchronize());
    for (uint32_t i = 0; i < LAUNCHES; i++)
        EXPECT_EQ(frame.words[i * STRIDE + 1], i + 1);
}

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

TEST(a_copy_that_runs_into_a_range_follows_a_kernel_whose_push_is_queued)
{
    uint8_t *pages = pages_map_shared(page_size() + FRAME);
    uint32_t *words = (uint32_t *)(pages + page_size());
    CUdeviceptr copy = fixture_device_memory(2 * page_size());
    uint32_t *seen = (uint32_t *)pages_map(page_size());

    fixture_register(words, FRAME, MAPPED);
    for (uint32_t i = 1; i <= 30; i++) {
        EXPECT_OK(kernel_launch(fixture_kernels()->fill_u32, NULL, fixture_device_pointer(words), 1,
                                i, 0));
        EXPECT_OK(cu.MemcpyHtoD(copy, pages, 2 * page_size()));
        EXPECT_OK(cu.MemcpyDtoH(seen, copy + page_size(), sizeof *seen));
        EXPECT_EQ(*seen, i);
    }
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

struct awaited {
    uint32_t *flag;
    uint32_t seen;
};

static void await_flag(void *data)
{
    struct awaited *awaited = data;

    word_store(&awaited->seen, word_await(awaited->flag, 1));
}

/* The earlier launch and its push are held back until the callback has begun, if it can. */
static void expect_callback_gets_kernel(bool in_graph)
{
    static struct awaited awaited;
    CUstream waiting = fixture_stream();
    CUstream working = fixture_stream();
    CUgraphExec graph = NULL;

    frame_register(FRAME, MAPPED);
    awaited = (struct awaited){work_pinned_word(), 0};
    if (in_graph) {
        EXPECT_OK(cu.StreamBeginCapture(waiting, CU_STREAM_CAPTURE_MODE_GLOBAL));
        EXPECT_OK(cu.LaunchHostFunc(waiting, await_flag, &awaited));
        graph = work_end_capture(waiting);
    }

    uint32_t *hold = stream_hold(working);
    for (int i = 0; i < 3; i++)
        launch_bystander(working);
    EXPECT_OK(graph ? cu.GraphLaunch(graph, waiting)
                    : cu.LaunchHostFunc(waiting, await_flag, &awaited));
    sleep_ns(30 * MILLISECOND);
    EXPECT_OK(
        kernel_launch(fixture_kernels()->fill_u32, working, (uintptr_t)awaited.flag, 1, 1, 0));
    word_store(hold, 1);
    EXPECT_OK(cu.CtxSynchronize());
    EXPECT(word_load(&awaited.seen));
}

TEST(a_callback_gets_the_later_kernel_that_it_waits_for)
{
    expect_callback_gets_kernel(false);
}

TEST(so_does_a_graphs_host_node)
{
    expect_callback_gets_kernel(true);
}

TEST(a_running_kernel_can_be_handed_a_range_later)
{
    CUstream stream = fixture_stream();
    struct frame frame = frame_register(64 * KIB, 0);
    uint32_t *hold = stream_hold(stream);

    /* Known to the driver only: as if the address had travelled in device memory. */
    launch_bystander(stream);
    frame.words[3] = 5;
    CUdeviceptr word = fixture_device_pointer(&frame.words[3]);
    if (setting_is("PINSHIM_BOARD", "nano")) {
        EXPECT_EQ(word_load((void *)(uintptr_t)word), 5);
        word_store((void *)(uintptr_t)word, 6);
    } else {
        EXPECT_OK(cu.MemsetD32Async(word, 6, 1, stream));
    }
    word_store(hold, 1);
    EXPECT_OK(cu.StreamSynchronize(stream));
    EXPECT_EQ(frame.words[3], 6);
}

TEST_ALONE(the_first_registration_waits_for_no_held_stream)
{
    fixture_context();
    stream_hold(fixture_stream());
    fixture_register(pages_map(16 * MIB), 16 * MIB, MAPPED);
}

TEST(registering_waits_for_no_running_kernel)
{
    CUstream stream = fixture_stream();
    uint32_t *flag = work_pinned_word();
    uint32_t *result = work_pinned_word();
    uint8_t *pages = pages_map(16 * MIB);
    struct buffer buffer = {.host = pages, .size = 16 * MIB};

    /* A driver may wait for the GPU when it first loads a kernel. */
    launch_bystander(stream);
    EXPECT_OK(kernel_launch(fixture_kernels()->wait_u32, stream, (uintptr_t)flag, 1,
                            (uintptr_t)result, 1, PATIENCE / 4));
    fixture_register(pages, buffer.size, MAPPED);
    buffer.device = fixture_device_pointer(pages);
    word_store(flag, 1);
    EXPECT_OK(cu.StreamSynchronize(stream));
    EXPECT_EQ(word_load(result), 1);

    buffer_fill_by_gpu(&buffer, 3);
    EXPECT_PATTERN(pages, buffer.size, 3);
    /* Whatever was put off is gone by now, or the driver would refuse the range as known. */
    EXPECT_OK(cu.MemHostUnregister(pages));
    EXPECT_OK(cu.MemHostRegister(pages, MIB, 0));
}

TEST_ALONE(a_wait_for_another_process_needs_no_callback_thread_without_a_mirror)
{
    static struct awaited awaited;
    CUevent event = NULL;

    fixture_kernels();
    fixture_register(pages_map(MIB), MIB, 0);
    awaited = (struct awaited){work_pinned_word(), 0};

    CUstream working = fixture_stream();
    launch_bystander(working);
    EXPECT_OK(cu.EventCreate(&event, CU_EVENT_DISABLE_TIMING | CU_EVENT_INTERPROCESS));
    EXPECT_OK(cu.LaunchHostFunc(fixture_stream(), await_flag, &awaited));
    sleep_ns(30 * MILLISECOND);
    EXPECT_OK(cu.EventRecord(event, working));
    EXPECT_OK(cu.StreamWaitEvent(working, event, 0));
    EXPECT_OK(
        kernel_launch(fixture_kernels()->fill_u32, working, (uintptr_t)awaited.flag, 1, 1, 0));
    EXPECT_OK(cu.CtxSynchronize());
    EXPECT(word_load(&awaited.seen));
}

TEST_ALONE(a_range_that_is_registered_behind_such_a_wait_is_pushed_after_it)
{
    CUevent event = NULL;

    fixture_kernels();

    CUstream writer = fixture_stream(), reader = fixture_stream();
    launch_bystander(reader);
    EXPECT_OK(cu.StreamSynchronize(reader));
    uint32_t *hold = stream_hold(writer);
    EXPECT_OK(cu.EventCreate(&event, CU_EVENT_DISABLE_TIMING | CU_EVENT_INTERPROCESS));
    EXPECT_OK(cu.EventRecord(event, writer));
    EXPECT_OK(cu.StreamWaitEvent(reader, event, 0));

    struct frame frame = frame_register(FRAME, MAPPED);
    CUdeviceptr last = frame.device + FRAME - 4;
    EXPECT_OK(kernel_launch(fixture_kernels()->add_u32, reader, frame.device, last, 1, 0));
    sleep_ns(30 * MILLISECOND);
    frame.words[FRAME / 4 - 1] = 77;
    word_store(hold, 1);
    EXPECT_OK(cu.StreamSynchronize(reader));
    EXPECT_EQ(frame.words[0], 77);
}
