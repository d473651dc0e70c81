/* Under --reach arguments, work pays for the large mirrors that it names, and gets their data. */
#include "scene.h"

static void add_to_first_word(struct frame frame, CUstream stream)
{
    EXPECT_OK(kernel_launch(fixture_kernels()->add_u32, stream, frame.device, frame.device, 1, 1));
}

TEST(a_launch_pushes_and_a_wait_pulls_only_what_was_named)
{
    struct frame idle = frame_register(FRAME, MAPPED), small = frame_register(512, MAPPED);
    CUstream stream = fixture_stream();

    add_to_first_word(idle, stream);
    EXPECT_OK(cu.StreamSynchronize(stream));
    EXPECT_EQ(idle.words[0], 1);
    /* A sweep that began beside the kernel may still be on its way through the frame. */
    sleep_ns(100 * MILLISECOND);

    long long read = counter("pinned_bytes_read"), written = counter("pinned_bytes_written");
    ramp_fill(idle.words, FRAME, 5);
    for (uint32_t i = 1; i <= 10; i++) {
        add_to_first_word(small, stream);
        EXPECT_OK(cu.StreamSynchronize(stream));
        EXPECT_EQ(small.words[0], i);
    }
    EXPECT_LE(counter("pinned_bytes_read") - read, FRAME / 2);
    EXPECT_LE(counter("pinned_bytes_written") - written, FRAME / 2);

    add_to_first_word(idle, stream);
    EXPECT_OK(cu.StreamSynchronize(stream));
    EXPECT_EQ(idle.words[0], 6);
}

TEST(a_wait_leaves_another_streams_frame_to_that_stream)
{
    struct frame mine = frame_register(128 * KIB, MAPPED),
                 theirs = frame_register(8 * FRAME, MAPPED);
    CUstream stream = fixture_stream(), other = fixture_stream();
    uint32_t *hold = stream_hold(other);

    add_to_first_word(theirs, other);

    long long read = counter("pinned_bytes_read");
    for (uint32_t i = 1; i <= 40; i++) {
        add_to_first_word(mine, stream);
        EXPECT_OK(cu.StreamSynchronize(stream));
        EXPECT_EQ(mine.words[0], i);
    }
    /* The sweep may pass it now and then. */
    EXPECT_LE(counter("pinned_bytes_read") - read, 20 * 8 * FRAME);
    word_store(hold, 1);
    EXPECT_OK(cu.StreamSynchronize(other));
    EXPECT_EQ(theirs.words[0], 1);
}

TEST(a_wait_shows_the_work_of_a_stream_that_it_has_waited_for)
{
    struct frame frame = frame_register(FRAME, MAPPED);
    CUstream writer = fixture_stream(), follower = fixture_stream();
    CUevent event = NULL;

    EXPECT_OK(cu.EventCreate(&event, CU_EVENT_DISABLE_TIMING));
    for (uint32_t i = 1; i <= 10; i++) {
        add_to_first_word(frame, writer);
        EXPECT_OK(cu.EventRecord(event, writer));
        EXPECT_OK(cu.StreamWaitEvent(follower, event, 0));
        EXPECT_OK(cu.StreamSynchronize(follower));
        EXPECT_EQ(frame.words[0], i);
    }
    EXPECT_OK(cu.EventDestroy(event));
}

TEST(a_graph_reaches_every_mirror)
{
    struct frame frame = frame_register(FRAME, MAPPED);
    CUstream stream = fixture_stream();

    EXPECT_OK(cu.StreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    add_to_first_word(frame, stream);

    CUgraphExec graph = work_end_capture(stream);
    for (uint32_t i = 1; i <= 5; i++) {
        frame.words[0] = 10 * i;
        EXPECT_OK(cu.GraphLaunch(graph, stream));
        EXPECT_OK(cu.StreamSynchronize(stream));
        EXPECT_EQ(frame.words[0], 10 * i + 1);
    }
}

struct camera {
    struct frame frame;
    CUstream stream;
    CUcontext context;
    CUfunction add;
    pthread_t thread;
};

static void *run_camera(void *data)
{
    const struct camera *camera = data;
    const size_t size = 3 * MIB;

    EXPECT_OK(cu.CtxSetCurrent(camera->context));
    for (uint32_t i = 0; i < 15; i++) {
        ramp_fill(camera->frame.words, size, 1000 * i);
        for (int pass = 0; pass < 3; pass++)
            EXPECT_OK(kernel_launch(camera->add, camera->stream, camera->frame.device,
                                    camera->frame.device, size / 4, 1));
        EXPECT_OK(cu.StreamSynchronize(camera->stream));
        EXPECT_EQ(ramp_errors(camera->frame.words, size, 1000 * i + 3), 0);
    }
    return NULL;
}

TEST(cameras_on_threads_of_their_own_get_their_frames_while_ranges_come_and_go)
{
    struct camera cameras[4];
    uint8_t *passing = pages_map_shared(128 * KIB);

    for (size_t i = 0; i < COUNT_OF(cameras); i++) {
        cameras[i].frame = frame_register(3 * MIB, MAPPED);
        cameras[i].stream = fixture_stream();
        cameras[i].context = fixture_context();
        cameras[i].add = fixture_kernels()->add_u32;
    }
    for (size_t i = 0; i < COUNT_OF(cameras); i++)
        cameras[i].thread = thread_start(run_camera, &cameras[i]);
    for (int i = 0; i < 10; i++) {
        EXPECT_OK(cu.MemHostRegister(passing, 128 * KIB, MAPPED));
        fixture_device_pointer(passing);
        EXPECT_OK(cu.MemHostUnregister(passing));
    }
    for (size_t i = 0; i < COUNT_OF(cameras); i++)
        pthread_join(cameras[i].thread, NULL);
}

TEST(the_work_of_a_destroyed_stream_arrives)
{
    struct frame frame = frame_register(FRAME, MAPPED);
    uint32_t *hold = work_pinned_word();
    CUstream stream = NULL;

    EXPECT_OK(cu.StreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    EXPECT_OK(kernel_launch(fixture_kernels()->wait_u32, stream, (uintptr_t)hold, 1, frame.device,
                            1, PATIENCE));
    EXPECT_OK(cu.StreamDestroy(stream));
    sleep_ns(200 * MILLISECOND);
    word_store(hold, 1);
    EXPECT_OK(cu.CtxSynchronize());
    EXPECT_EQ(frame.words[0], 1);
}

TEST(a_blocking_streams_wait_shows_the_legacy_streams_work)
{
    struct frame frame = frame_register(FRAME, MAPPED);
    CUstream blocking = NULL;

    EXPECT_OK(cu.StreamCreate(&blocking, 0));
    for (uint32_t i = 1; i <= 10; i++) {
        add_to_first_word(frame, CU_STREAM_LEGACY);
        launch_bystander(blocking);
        EXPECT_OK(cu.StreamSynchronize(blocking));
        EXPECT_EQ(frame.words[0], i);
        EXPECT_OK(cu.CtxSynchronize());
    }
    EXPECT_OK(cu.StreamDestroy(blocking));
}
