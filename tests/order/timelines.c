/* A timeline's capture and its event last as long as its stream and its context, and no longer. */
#include "scene.h"

#define WORDS (FRAME / sizeof(uint32_t))

/* During a capture each piece of work is marked, and at other times none is. */
static void expect_no_capture_known(void)
{
    fixture_context();

    CUstream stream = fixture_stream();
    long long before = sim_count("cuEventRecord");
    for (int i = 0; i < 10; i++)
        launch_bystander(stream);
    EXPECT_EQ(sim_count("cuEventRecord"), before);
}

static CUstream begin_capture(void)
{
    CUstream stream = NULL;

    EXPECT_OK(cu.StreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    EXPECT_OK(cu.StreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    return stream;
}

TEST(a_capture_ends_with_its_stream)
{
    fixture_kernels();
    sim_require();
    EXPECT_OK(cu.StreamDestroy(begin_capture()));
    expect_no_capture_known();
}

TEST(a_capture_outlasts_a_refusal_to_destroy_its_stream)
{
    struct frame frame = frame_register(4 * KIB, MAPPED);

    sim_require();

    CUstream stream = begin_capture();
    sim_fail("cuStreamDestroy", 1, CUDA_ERROR_OUT_OF_MEMORY);
    EXPECT_NE(cu.StreamDestroy(stream), CUDA_SUCCESS);
    EXPECT_OK(kernel_launch(fixture_kernels()->fill_u32, stream, frame.device, 1, 1, 0));
    sleep_ns(30 * MILLISECOND);
    work_end_capture(stream);
    EXPECT_OK(cu.StreamDestroy(stream));
}

TEST(a_capture_ends_with_its_context)
{
    CUcontext other = NULL;

    fixture_kernels();
    sim_require();
    EXPECT_OK(cu.CtxCreate(&other, 0, 0));
    begin_capture();
    EXPECT_OK(cu.CtxDestroy(other));
    expect_no_capture_known();
}

TEST(a_refused_beginning_or_end_of_a_capture_counts_for_nothing)
{
    struct frame frame = frame_register(4 * KIB, MAPPED);
    CUstream stream = begin_capture();
    CUgraph graph = NULL;
    size_t nodes = 0;

    EXPECT_NE(cu.StreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED), CUDA_SUCCESS);
    EXPECT_OK(kernel_launch(fixture_kernels()->fill_u32, stream, frame.device, 1, 1, 0));
    /* Long enough for the shim to ask about every stream that it takes for busy. */
    sleep_ns(30 * MILLISECOND);
    EXPECT_OK(cu.StreamEndCapture(stream, &graph));
    EXPECT_OK(cu.GraphGetNodes(graph, NULL, &nodes));
    EXPECT_EQ(nodes, 1);
    EXPECT_OK(cu.GraphDestroy(graph));
    EXPECT_NE(cu.StreamEndCapture(stream, &graph), CUDA_SUCCESS);
    if (sim_is_present())
        expect_no_capture_known();
    EXPECT_OK(cu.StreamDestroy(stream));
}

/* A driver may give the next stream the handle of one that is destroyed, but still runs. */
TEST(a_wait_on_a_later_stream_passes_no_work_of_a_destroyed_one)
{
    struct frame frame = frame_register(FRAME, MAPPED);
    uint32_t first = work_next_value();
    CUstream stream = NULL;

    EXPECT_OK(cu.StreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    uint32_t *hold = stream_hold(stream);
    EXPECT_OK(kernel_launch(fixture_kernels()->fill_u32, stream, frame.device, WORDS, first, 1));
    EXPECT_OK(cu.StreamDestroy(stream));
    sleep_ns(30 * MILLISECOND);
    EXPECT_OK(cu.StreamSynchronize(fixture_stream()));
    word_store(hold, 1);
    EXPECT_OK(cu.CtxSynchronize());
    EXPECT_EQ(ramp_errors(frame.words, FRAME, first), 0);
}

TEST_ALONE(a_stream_that_gets_a_destroyed_ones_handle_is_followed)
{
    fixture_kernels();

    uint32_t *done = work_pinned_word();
    CUstream stream = NULL;
    for (uint32_t i = 1; i <= 20; i++) {
        struct frame frame = frame_register(4 * KIB, 0);
        EXPECT_OK(cu.StreamCreate(&stream, CU_STREAM_NON_BLOCKING));
        launch_bystander(stream);
        EXPECT_OK(cu.MemHostUnregister(frame.words));

        /* It ends busy, and finishes unseen. */
        uint32_t *hold = stream_hold(stream);
        EXPECT_OK(kernel_launch(fixture_kernels()->fill_u32, stream, (uintptr_t)done, 1, i, 0));
        EXPECT_OK(cu.StreamDestroy(stream));
        word_store(hold, 1);
        EXPECT(word_await(done, i));
        sleep_ns(MILLISECOND);
    }
}

static void *fill_on_own_stream(void *data)
{
    struct frame *frame = data;
    CUcontext other = NULL;

    EXPECT_OK(cu.CtxCreate(&other, CU_CTX_MAP_HOST, 0));
    EXPECT_OK(cu.MemsetD32Async(frame->device, 7, WORDS, CU_STREAM_PER_THREAD));
    return other;
}

/* Only its event tells of a thread's own stream, and one of another context cannot be recorded. */
TEST(an_event_is_used_again_only_in_its_living_context)
{
    for (int i = 0; i < 4; i++) {
        struct frame frame = frame_register(FRAME, MAPPED | CU_MEMHOSTREGISTER_PORTABLE);
        void *other = NULL;

        launch_bystander(CU_STREAM_PER_THREAD);
        EXPECT_OK(cu.StreamSynchronize(CU_STREAM_PER_THREAD));
        pthread_join(thread_start(fill_on_own_stream, &frame), &other);
        /* Every other context ends with work that nobody has waited for. */
        if (i % 2) {
            EXPECT_OK(cu.MemHostUnregister(frame.words));
            EXPECT_EQ(frame.words[WORDS - 1], 7);
        }
        EXPECT_OK(cu.CtxDestroy(other));
    }
}

static void *launch_on_own_stream(void *kernels)
{
    fixture_context();
    EXPECT_OK(
        kernel_launch(((struct kernels *)kernels)->fill_u32, CU_STREAM_PER_THREAD, 0, 0, 0, 0));
    return NULL;
}

/* A context that is reset keeps its handle. */
TEST_ALONE(an_event_in_use_ends_with_its_context)
{
    CUcontext context = fixture_context();
    uint8_t *page = pages_map(page_size());
    struct kernels kernels;

    EXPECT_OK(kernels_load(&kernels));
    launch_on_own_stream(&kernels);
    EXPECT_OK(cu.DevicePrimaryCtxReset(0));
    EXPECT_OK(cu.DevicePrimaryCtxRetain(&context, 0));
    EXPECT_OK(kernels_load(&kernels));
    EXPECT_OK(cu.MemHostRegister(page, page_size(), 0));
    pthread_join(thread_start(launch_on_own_stream, &kernels), NULL);
    EXPECT_OK(cu.MemHostUnregister(page));
}

static void expect_wait_with_no_event(bool destroys_stream)
{
    struct frame frame = frame_register(FRAME, MAPPED);
    CUstream stream = NULL;
    CUdeviceptr word = fixture_device_memory(sizeof(uint32_t));

    sim_require();
    EXPECT_OK(cu.StreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    EXPECT_OK(kernel_launch(fixture_kernels()->count_u32, stream, word, 1, 2, 100 * MILLISECOND));
    EXPECT_OK(kernel_launch(fixture_kernels()->fill_u32, stream, frame.device, WORDS, 5, 1));
    sim_fail("cuEventRecord", 1, CUDA_ERROR_OUT_OF_MEMORY);
    if (destroys_stream)
        EXPECT_OK(cu.StreamDestroy(stream));
    EXPECT_OK(cu.MemHostUnregister(frame.words));
    EXPECT_EQ(ramp_errors(frame.words, FRAME, 5), 0);
}

TEST_ALONE(unregister_waits_though_no_event_can_be_recorded)
{
    expect_wait_with_no_event(false);
}

TEST_ALONE(also_if_the_stream_is_gone)
{
    expect_wait_with_no_event(true);
}
