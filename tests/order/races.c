/* Another thread's turn, at the worst moment, costs a call neither its data nor a wait. */
#include "../coherence/imports.h"
#include "scene.h"

static int (*take_lock)(pthread_mutex_t *mutex);
static __thread int locks_to_go;

/* Long enough for the shim's own threads to find that the GPU has finished. */
static int dawdle_before_a_lock(pthread_mutex_t *mutex)
{
    if (locks_to_go && !--locks_to_go)
        sleep_ns(15 * MILLISECOND);
    return take_lock(mutex);
}

TEST_ALONE(nano_wait_pulls_whenever_another_thread_passes_the_ticket)
{
    const size_t words = 4 * FRAME / sizeof(uint32_t);
    CUstream blocking = NULL;

    take_lock = import_redirect("pthread_mutex_lock", dawdle_before_a_lock);
    EXPECT(take_lock);

    struct frame frame = frame_register(4 * FRAME, MAPPED);
    EXPECT_OK(cu.StreamCreate(&blocking, 0));
    for (uint32_t i = 1; i <= 24; i++) {
        EXPECT_OK(kernel_launch(fixture_kernels()->fill_u32, blocking,
                                frame.device + (words - 1) * sizeof(uint32_t), 1, i, 0));
        locks_to_go = 1 + (int)i % 4;
        EXPECT_OK(cu.StreamSynchronize(CU_STREAM_LEGACY));
        locks_to_go = 0;
        EXPECT_EQ(word_load(&frame.words[words - 1]), i);
    }
}

static void *hold_legacy_stream(void *hold)
{
    fixture_context();
    stream_hold_on(CU_STREAM_LEGACY, hold);
    return NULL;
}

static __thread uint32_t *hold_to_come;

/* The first lock after the driver's upload comes before the shim marks that upload's end. */
static int hold_after_upload(pthread_mutex_t *mutex)
{
    if (hold_to_come && sim_count("cuMemcpyHtoDAsync")) {
        pthread_join(thread_start(hold_legacy_stream, hold_to_come), NULL);
        hold_to_come = NULL;
    }
    return take_lock(mutex);
}

TEST_ALONE(nano_copy_waits_for_no_work_that_was_queued_during_the_last_one)
{
    const size_t size = MIB;
    uint8_t *source = pages_map(size);
    CUstream blocking = NULL;

    fixture_context();
    sim_require();
    fixture_register(source, size, 0);
    EXPECT_OK(cu.StreamCreate(&blocking, 0));

    CUdeviceptr device = fixture_device_memory(size);
    uint32_t *hold = work_pinned_word();
    take_lock = import_redirect("pthread_mutex_lock", hold_after_upload);
    hold_to_come = hold;
    EXPECT_OK(cu.MemcpyHtoDAsync(device, source, size, blocking));
    EXPECT(!hold_to_come);

    pthread_t releaser = thread_start(release_at_last, hold);
    EXPECT_OK(cu.MemcpyHtoDAsync(device, source, 4 * KIB, blocking));
    expect_still_held(hold, releaser);
}

static int (*set_cancel_state)(int state, int *old);
static __thread CUstream capture_to_come;

static void *begin_capture(void *stream)
{
    fixture_context();
    EXPECT_OK(cu.StreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    return NULL;
}

/* The shim allows cancellation again between queueing a copy and giving it a ticket. */
static int capture_after_step(int state, int *old)
{
    if (capture_to_come && host_steps()) {
        pthread_join(thread_start(begin_capture, capture_to_come), NULL);
        capture_to_come = NULL;
    }
    return set_cancel_state(state, old);
}

TEST_ALONE(nano_copy_finishes_though_a_capture_began_during_its_call)
{
    uint8_t *pages = pages_map(MIB);
    CUstream blocking = NULL;
    CUgraph graph = NULL;

    fixture_kernels();
    sim_require();
    fixture_register(pages, MIB, 0);
    EXPECT_OK(cu.StreamCreate(&blocking, 0));

    CUdeviceptr device = fixture_device_memory(MIB);
    EXPECT_OK(kernel_launch(fixture_kernels()->fill_u32, NULL, device, MIB / 4, 5, 1));
    EXPECT_OK(cu.CtxSynchronize());
    /* So the legacy stream is busy, with no ticket of its own. */
    uint32_t *hold = stream_hold(blocking);
    set_cancel_state = import_redirect("pthread_setcancelstate", capture_after_step);
    capture_to_come = blocking;
    EXPECT_OK(cu.MemcpyDtoHAsync(pages, device, MIB, NULL));
    EXPECT(!capture_to_come);
    EXPECT_OK(cu.StreamEndCapture(blocking, &graph));
    EXPECT_OK(cu.GraphDestroy(graph));
    word_store(hold, 1);
    for (uint64_t end = now_ns() + PATIENCE / 4; cu.StreamQuery(NULL) && now_ns() < end;)
        sleep_ns(MILLISECOND);
    EXPECT_EQ(ramp_errors(pages, MIB, 5), 0);
}

static void *unregister(void *pages)
{
    fixture_context();
    EXPECT_OK(cu.MemHostUnregister(pages));
    return NULL;
}

/* The first range's pieces are put off. Unregistering the second ends them, and waits for that. */
TEST_ALONE(xavier_registers_while_another_thread_ends_pieces)
{
    const size_t size = 16 * MIB;
    uint8_t *promoted = pages_map(size), *ended = pages_map(size);

    fixture_context();
    sim_require();
    fixture_register(promoted, size, 0);
    fixture_register(ended, size, 0);

    CUstream later = fixture_stream();
    uint32_t *first = stream_hold(fixture_stream());
    fixture_device_pointer(promoted);
    pthread_t other = thread_start(unregister, ended);
    sleep_ns(100 * MILLISECOND);

    uint32_t *hold = stream_hold(later);
    word_store(first, 1);
    sleep_ns(100 * MILLISECOND);

    pthread_t releaser = thread_start(release_at_last, hold);
    fixture_register(pages_map(size), size, MAPPED);
    expect_still_held(hold, releaser);
    pthread_join(other, NULL);
}

struct signaller {
    CUcontext context;
    struct frame data;
    uint32_t *flag;
    pthread_t thread;
};

static void *signal_repeatedly(void *argument)
{
    const struct signaller *own = argument;

    EXPECT_OK(cu.CtxSetCurrent(own->context));
    for (uint32_t round = 1; round <= 1500; round++) {
        EXPECT_OK(cu.MemsetD32Async(own->data.device, round, 1, CU_STREAM_LEGACY));
        EXPECT_OK(cu.MemsetD32Async(client_address(own->flag), round, 1, CU_STREAM_LEGACY));
        for (uint64_t end = now_ns() + PATIENCE; word_load(own->flag) != round; sched_yield())
            EXPECT_LE(now_ns(), end);
        EXPECT_EQ(word_load(own->data.words), round);
    }
    return NULL;
}

/* One thread's pull must not pass for the pull of what another has queued just behind it. */
TEST(nano_threads_that_share_a_stream_get_their_data_before_their_flag)
{
    struct signaller signallers[6];

    for (struct signaller *own = signallers; own < signallers + COUNT_OF(signallers); own++)
        *own = (struct signaller){.context = fixture_context(),
                                  .data = frame_register(64, MAPPED),
                                  .flag = work_pinned_word()};
    for (struct signaller *own = signallers; own < signallers + COUNT_OF(signallers); own++)
        own->thread = thread_start(signal_repeatedly, own);
    for (struct signaller *own = signallers; own < signallers + COUNT_OF(signallers); own++)
        pthread_join(own->thread, NULL);
    EXPECT_OK(cu.CtxSynchronize());
}
