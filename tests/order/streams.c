/* Work that the shim can lose sight of: in another stream, thread or context, or past a fault. */
#include "scene.h"

#include <string.h>
#include <sys/mman.h>

#define WORDS (FRAME / sizeof(uint32_t))

static void fill(struct frame frame, CUstream stream, uint32_t first)
{
    EXPECT_OK(kernel_launch(fixture_kernels()->fill_u32, stream, frame.device, WORDS, first, 1));
}

static void destroy_event(void *event)
{
    cu.EventDestroy(event);
}

static void destroy_stream(void *stream)
{
    cu.StreamDestroy(stream);
}

/* Recording an event is no work of the shim's, so only the legacy stream's rule joins the two. */
TEST(a_wait_on_one_stream_shows_the_writes_of_another_that_blocks_it)
{
    struct frame frame = frame_register(FRAME, MAPPED);
    CUstream streams[2] = {NULL};
    CUevent event;

    EXPECT_OK(cu.StreamCreate(&streams[1], 0));
    test_defer(destroy_stream, streams[1]);
    /* On a real driver, one without timing leaves an idle stream idle. */
    EXPECT_OK(cu.EventCreate(&event, 0));
    test_defer(destroy_event, event);
    for (int writer = 0; writer < 2; writer++) {
        uint32_t first = work_next_value(), *hold = stream_hold(streams[writer]);
        fill(frame, streams[writer], first);
        /* A wait that comes too early, after which the shim has pulled all that there was. */
        EXPECT_OK(cu.EventSynchronize(event));
        EXPECT_OK(cu.EventRecord(event, streams[!writer]));
        word_store(hold, 1);
        EXPECT_OK(cu.StreamSynchronize(streams[!writer]));
        EXPECT_EQ(ramp_errors(frame.words, FRAME, first), 0);
    }
}

TEST(a_protected_page_costs_a_large_mirror_no_other)
{
    struct frame frame = frame_register(FRAME, MAPPED);
    CUstream stream = fixture_stream();
    uint32_t first = work_next_value(), *hold = stream_hold(stream);
    size_t before = FRAME / 2 + page_size(), after = before + page_size();
    uint8_t *bytes = (uint8_t *)frame.words;

    fill(frame, stream, first);
    EXPECT_OK(mprotect(bytes + before, page_size(), PROT_READ));
    word_store(hold, 1);
    EXPECT_OK(cu.StreamSynchronize(stream));
    EXPECT_EQ(ramp_errors(bytes, before, first), 0);
    EXPECT_EQ(ramp_errors(bytes + after, FRAME - after, first + after / sizeof(uint32_t)), 0);

    EXPECT_OK(mprotect(bytes + before, page_size(), PROT_READ | PROT_WRITE));
    EXPECT_OK(cu.CtxSynchronize());
    EXPECT_EQ(ramp_errors(bytes, FRAME, first), 0);
}

/* Nothing waits for that stream again, so the sweep would go on for good if it seemed busy. */
TEST(a_stream_that_is_destroyed_while_busy_is_seen_to_finish)
{
    struct frame frame = frame_register(FRAME, MAPPED);
    uint32_t first = work_next_value();
    CUstream stream;

    EXPECT_OK(cu.StreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    uint32_t *hold = stream_hold(stream);
    fill(frame, stream, first);
    EXPECT_OK(cu.StreamDestroy(stream));
    word_store(hold, 1);
    EXPECT(word_await(&frame.words[WORDS - 1], first + WORDS - 1));

    uint64_t deadline = now_ns() + PATIENCE;
    for (long long before = -1, sweeps; (sweeps = counter("sweeps")) != before; before = sweeps) {
        EXPECT_LE(now_ns(), deadline);
        sleep_ns(200 * MILLISECOND);
    }
    EXPECT_EQ(ramp_errors(frame.words, FRAME, first), 0);
}

TEST(busy_streams_stage_their_copies_apart)
{
    enum {
        STREAMS = 3,
        COPIES = 16
    };
    const size_t size = 256 * KIB, total = size * STREAMS * COPIES;
    uint8_t *source = pages_map(total), *back = pages_map(total);
    CUstream streams[STREAMS];

    fixture_context();
    pattern_fill(source, total, 1);
    fixture_register(source, total, 0);
    CUdeviceptr device = fixture_device_memory(total);
    for (int i = 0; i < STREAMS; i++)
        streams[i] = fixture_stream();
    uint32_t *hold = stream_hold(streams[0]);
    for (int i = 1; i < STREAMS; i++)
        stream_hold_on(streams[i], hold);
    for (size_t at = 0; at < total; at += size)
        EXPECT_OK(cu.MemcpyHtoDAsync(device + at, source + at, size, streams[at / size % STREAMS]));
    word_store(hold, 1);
    EXPECT_OK(cu.CtxSynchronize());
    EXPECT_OK(cu.MemcpyDtoH(back, device, total));
    EXPECT_PATTERN(back, total, 1);
}

/* A real driver blocks its caller once 56 staged copies wait in a stream. */
enum {
    PART = 4096,
    PARTS = 24
};

struct half {
    CUstream stream;
    CUdeviceptr device;
    uint8_t *source;
};

static void *upload_in_parts(void *data)
{
    const struct half *half = data;

    fixture_context();
    for (size_t at = 0; at < (size_t)PARTS * PART; at += PART)
        EXPECT_OK(cu.MemcpyHtoDAsync(half->device + at, half->source + at, PART, half->stream));
    return NULL;
}

TEST(two_threads_stage_their_copies_apart_on_one_stream)
{
    const size_t size = (size_t)PARTS * PART;
    uint8_t *source = pages_map(2 * size), *back = pages_map(2 * size);

    fixture_context();
    fixture_register(source, 2 * size, 0);

    struct half first = {fixture_stream(), fixture_device_memory(2 * size), source};
    struct half second = {first.stream, first.device + size, source + size};
    for (uint32_t seed = 1; seed <= 200; seed++) {
        uint32_t *hold = stream_hold(first.stream);
        pattern_fill(source, 2 * size, seed);
        pthread_t other = thread_start(upload_in_parts, &second);
        upload_in_parts(&first);
        pthread_join(other, NULL);
        word_store(hold, 1);
        EXPECT_OK(cu.StreamSynchronize(first.stream));
        EXPECT_OK(cu.MemcpyDtoH(back, first.device, 2 * size));
        EXPECT_PATTERN(back, 2 * size, seed);
    }
}

static void *release_soon(void *hold)
{
    sleep_ns(100 * MILLISECOND);
    word_store(hold, 1);
    return NULL;
}

static void destroy_context(void *context)
{
    cu.CtxDestroy(context);
}

TEST(unregister_waits_for_another_contexts_work)
{
    struct frame frame = frame_register(FRAME, MAPPED | CU_MEMHOSTREGISTER_PORTABLE);
    uint32_t *hold = work_pinned_word();
    CUcontext other;

    EXPECT_OK(cu.CtxCreate(&other, CU_CTX_MAP_HOST, 0));
    test_defer(destroy_context, other);
    stream_hold_on(NULL, hold);
    pthread_t releaser = thread_start(release_soon, hold);
    EXPECT_OK(cu.MemsetD32Async(frame.device, 7, WORDS, NULL));
    fixture_context();
    EXPECT_OK(cu.MemHostUnregister(frame.words));
    uint32_t last = frame.words[WORDS - 1];
    pthread_join(releaser, NULL);
    EXPECT_EQ(last, 7);
}

static struct {
    CUcontext context;
    CUdeviceptr device;
    uint8_t *source;
} upload;

static void *upload_and_wait(void *unused)
{
    EXPECT_OK(cu.CtxSetCurrent(upload.context));
    EXPECT_OK(cu.MemcpyHtoD(upload.device, upload.source, FRAME));
    return unused;
}

/* Such a copy first waits for its stream, and only then reads the range. */
TEST(unregister_waits_for_another_threads_copy)
{
    upload.context = fixture_context();
    upload.device = fixture_device_memory(FRAME);
    upload.source = pages_map(FRAME);
    pattern_fill(upload.source, FRAME, 1);
    fixture_register(upload.source, FRAME, 0);

    long long waits = sim_count("cuStreamSynchronize");
    uint32_t *hold = stream_hold(NULL);
    pthread_t uploader = thread_start(upload_and_wait, NULL);
    while (sim_count("cuStreamSynchronize") == waits)
        sleep_ns(MILLISECOND);
    pthread_t releaser = thread_start(release_soon, hold);
    EXPECT_OK(cu.MemHostUnregister(upload.source));
    memset(upload.source + FRAME - KIB, 0, KIB);
    pthread_join(uploader, NULL);
    pthread_join(releaser, NULL);

    EXPECT_OK(cu.MemcpyDtoH(upload.source, upload.device, FRAME));
    EXPECT_PATTERN(upload.source, FRAME, 1);
}
