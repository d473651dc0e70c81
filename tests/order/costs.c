/* What a mirror costs, counted in pushes, pulls and bytes: never timed. */
#include "scene.h"

TEST(many_launches_share_few_pushes)
{
    struct frame frame = frame_register(4 * FRAME, MAPPED);
    CUstream streams[] = {fixture_stream(), fixture_stream()};

    /* So that the launches take no time of their own, on a simulated GPU either. */
    uint32_t *hold = stream_hold(streams[0]);
    stream_hold_on(streams[1], hold);
    launch_bystander(streams[0]);

    long long before = counter("pushes");
    for (int i = 0; i < 400; i++)
        launch_bystander(streams[i % 2]);
    EXPECT_OK(kernel_launch(fixture_kernels()->fill_u32, streams[0], frame.device, 1, 7, 0));
    word_store(hold, 1);
    EXPECT_OK(cu.CtxSynchronize());
    EXPECT_EQ(frame.words[0], 7);
    EXPECT_LE(counter("pushes") - before, 200);
}

TEST(launches_behind_a_callback_share_its_push)
{
    struct frame frame = frame_register(FRAME, MAPPED);
    CUstream stream = fixture_stream();
    struct gate *gate = gate_close(stream);
    long long before = counter("pushes");

    for (int i = 0; i < 20; i++) {
        frame.words[i] = 100;
        EXPECT_OK(kernel_launch(fixture_kernels()->add_u32, stream, frame.device + 4 * i,
                                frame.device + 4 * i, 1, i));
    }
    gate_open(gate);
    EXPECT_OK(cu.StreamSynchronize(stream));
    EXPECT_EQ(ramp_errors(frame.words, 20 * sizeof *frame.words, 100), 0);
    EXPECT_EQ(counter("pushes") - before, 1);
}

static void never_called(CUstream stream, CUresult status, void *data)
{
    (void)stream, (void)status, (void)data;
    FAIL("a refused callback ran");
}

/* Behind a graph that may hold a host function, each launch pushes for itself. */
TEST_ALONE(a_callback_that_a_capture_refused_is_in_no_graph)
{
    CUgraph broken = NULL;

    frame_register(FRAME, MAPPED);
    sim_require();

    CUstream stream = fixture_stream();
    launch_bystander(stream);
    EXPECT_OK(cu.StreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    EXPECT_NE(cu.StreamAddCallback(stream, never_called, NULL, 0), CUDA_SUCCESS);
    EXPECT_NE(cu.StreamEndCapture(stream, &broken), CUDA_SUCCESS);
    EXPECT_OK(cu.StreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    launch_bystander(stream);

    CUgraphExec graph = work_end_capture(stream);
    uint32_t *go = work_pinned_word();
    EXPECT_OK(kernel_launch(fixture_kernels()->wait_u32, stream, (uintptr_t)go, 1,
                            (uintptr_t)work_pinned_word(), 0, PATIENCE));
    EXPECT_OK(cu.GraphLaunch(graph, stream));

    long long before = host_steps();
    for (uint64_t end = now_ns() + PATIENCE / 4; host_steps() == before;) {
        EXPECT_LE(now_ns(), end);
        sleep_ns(10 * MILLISECOND);
        launch_bystander(stream);
    }
    word_store(go, 1);
}

TEST(a_range_whose_address_was_never_given_out_is_not_compared)
{
    struct frame frame = frame_register(FRAME, 0);
    CUstream stream = fixture_stream();
    long long before = counter("pushes") + counter("pinned_bytes_read");

    launch_bystander(stream);
    EXPECT_OK(cu.StreamSynchronize(stream));
    EXPECT_EQ(counter("pushes") + counter("pinned_bytes_read"), before);

    /* What the host wrote meanwhile is not lost. */
    frame.words[9] = 41;
    CUdeviceptr word = fixture_device_pointer(&frame.words[9]);
    EXPECT_OK(kernel_launch(fixture_kernels()->add_u32, stream, word, word, 1, 1));
    EXPECT_OK(cu.StreamSynchronize(stream));
    EXPECT_EQ(frame.words[9], 42);
}

static void expect_frames_read_with_no_pull(struct frame frame, CUgraphExec graph, CUdeviceptr copy)
{
    CUstream stream = fixture_stream();
    uint32_t *seen = (uint32_t *)pages_map(FRAME);
    long long before = counter("pinned_bytes_read");

    for (int i = 0; i < 3; i++) {
        uint32_t first = work_next_value();
        ramp_fill(frame.words, FRAME, first);
        EXPECT_OK(graph ? cu.GraphLaunch(graph, stream)
                        : kernel_launch(fixture_kernels()->add_u32, stream, copy, frame.device,
                                        FRAME / 4, 0));
        EXPECT_OK(cu.StreamSynchronize(stream));
        EXPECT_OK(cu.MemcpyDtoH(seen, copy, FRAME));
        EXPECT_EQ(ramp_errors(seen, FRAME, first), 0);
    }
    EXPECT_OK(cu.MemHostUnregister(frame.words));
    EXPECT_EQ(counter("pinned_bytes_read"), before);
}

TEST(a_read_only_range_is_never_pulled)
{
    struct frame frame = frame_register(FRAME, MAPPED | CU_MEMHOSTREGISTER_READ_ONLY);

    expect_frames_read_with_no_pull(frame, NULL, fixture_device_memory(FRAME));
}

TEST(a_range_that_only_a_graph_copies_from_is_never_pulled)
{
    struct frame frame = frame_register(FRAME, 0);
    CUdeviceptr copy = fixture_device_memory(FRAME);
    CUstream stream = fixture_stream();

    EXPECT_OK(cu.StreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    EXPECT_OK(cu.MemcpyHtoDAsync(copy, frame.words, FRAME, stream));
    expect_frames_read_with_no_pull(frame, work_end_capture(stream), copy);
}

static long long pulls_of_further_waits(CUstream idle)
{
    EXPECT_OK(cu.StreamSynchronize(idle));

    long long before = counter("pulls");
    for (int i = 0; i < 10; i++) {
        EXPECT_OK(cu.StreamSynchronize(idle));
        EXPECT_OK(cu.StreamQuery(idle));
    }
    return counter("pulls") - before;
}

TEST(a_wait_on_an_idle_stream_pulls_nothing_while_another_is_busy)
{
    fixture_kernels();

    CUstream busy = fixture_stream();

    frame_register(64 * KIB, MAPPED);
    stream_hold(busy);
    launch_bystander(busy);
    EXPECT_EQ(pulls_of_further_waits(fixture_stream()), 0);
    EXPECT_EQ(pulls_of_further_waits(CU_STREAM_LEGACY), 0);
    EXPECT_EQ(pulls_of_further_waits(CU_STREAM_PER_THREAD), 0);
}

static void *launch_and_leave(void *done)
{
    EXPECT_OK(
        kernel_launch(fixture_kernels()->fill_u32, CU_STREAM_PER_THREAD, (uintptr_t)done, 1, 1, 0));
    EXPECT(word_await(done, 1));
    return NULL;
}

TEST(a_thread_that_ended_leaves_no_stream_busy)
{
    fixture_kernels();
    pthread_join(thread_start(launch_and_leave, work_pinned_word()), NULL);
    frame_register(FRAME, MAPPED);
    launch_bystander(NULL);
    /* A poll that is under way may still find the thread's work done, which takes one pull. */
    for (uint64_t end = now_ns() + PATIENCE; pulls_of_further_waits(CU_STREAM_LEGACY);)
        EXPECT_LE(now_ns(), end);
}

TEST_ALONE(launches_share_pushes_again_after_a_fault_and_a_reset)
{
    struct kernels kernels;
    struct frame frame = frame_register(4 * FRAME, MAPPED);
    CUcontext context = fixture_context();

    sim_require();
    /* The second push is still waiting behind the first when the kernel faults. */
    for (int i = 0; i < 200; i++)
        kernel_launch(fixture_kernels()->fill_u32, NULL, 8, 1, 0, 0);
    EXPECT_NE(cu.CtxSynchronize(), CUDA_SUCCESS);
    EXPECT_OK(cu.DevicePrimaryCtxReset(0));
    EXPECT_OK(cu.DevicePrimaryCtxRetain(&context, 0));
    EXPECT_OK(kernels_load(&kernels));
    EXPECT_OK(cu.MemHostRegister(frame.words, 4 * FRAME, MAPPED));

    CUdeviceptr device = fixture_device_pointer(frame.words);
    long long before = host_steps();
    EXPECT_OK(kernel_launch(kernels.fill_u32, NULL, device, 1, 3, 0));
    EXPECT_EQ(host_steps() - before, 1);
    EXPECT_OK(cu.CtxSynchronize());
    EXPECT_EQ(frame.words[0], 3);
}
