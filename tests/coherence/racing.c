/* Host and GPU use a range at the same time. */
#include "process.h"
#include "work.h"

#define FLAGS CU_MEMHOSTREGISTER_DEVICEMAP

/* In the mirrored edges of a ragged buffer, and in its aliased middle. All are multiples of 8. */
static size_t place(const struct buffer *buffer, int which)
{
    return which == 0 ? 0 : which == 1 ? buffer->size / 16 * 8 : buffer->size - 16;
}

enum {
    PLACES = 3
};

static void check_polling(struct buffer *buffer)
{
    CUstream stream = fixture_stream();
    for (int from = 0; from < PLACES; from++) {
        size_t flag = place(buffer, from), reply = place(buffer, (from + 1) % PLACES) + 8;
        uint32_t question = work_next_value(), answer = work_next_value();
        EXPECT_OK(kernel_launch(fixture_kernels()->wait_u32, stream, buffer->device + flag,
                                question, buffer->device + reply, answer, PATIENCE));
        sleep_ns(MILLISECOND);
        word_store(buffer->host + flag, question);
        EXPECT(word_await(buffer->host + reply, answer));
        EXPECT_OK(cu.StreamSynchronize(stream));
    }
}

TEST(host_and_kernel_poll_each_other_with_no_call)
{
    for_each_registered(SHAPES_ALL, FLAGS, check_polling);
}

/* Each of these waits succeeds, and says nothing about the kernel that is still polling. */
static void check_polling_past_other_waits(struct buffer *buffer)
{
    CUstream stream = fixture_stream(), other = fixture_stream();
    EXPECT_OK(cu.StreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    EXPECT_OK(kernel_launch(fixture_kernels()->wait_u32, stream, buffer->device, 1,
                            buffer->device + 8, 2, PATIENCE));
    CUgraphExec graph = work_end_capture(stream);
    work_delay(other);
    EXPECT_OK(cu.GraphLaunch(graph, stream));

    EXPECT_OK(cu.StreamSynchronize(other));
    EXPECT_OK(cu.StreamQuery(other));
    EXPECT_OK(cu.StreamSynchronize(NULL));
    sleep_ns(30 * MILLISECOND);
    word_store(buffer->host, 1);
    EXPECT(word_await(buffer->host + 8, 2));
}

TEST(polling_outlasts_waits_for_other_streams)
{
    for_each_registered(SHAPE_SMALL, FLAGS, check_polling_past_other_waits);
}

static void *release_later(void *word)
{
    sleep_ns(5 * MILLISECOND);
    word_store(word, 3);
    return NULL;
}

static void check_wait_value(struct buffer *buffer)
{
    CUstream stream = fixture_stream();
    CUresult result = cu.StreamWaitValue32(stream, buffer->device, 3, CU_STREAM_WAIT_VALUE_EQ);
    if (result == CUDA_ERROR_NOT_SUPPORTED)
        test_skip("the driver lacks stream memory operations");
    EXPECT_OK(result);
    EXPECT_EQ(cu.StreamQuery(stream), CUDA_ERROR_NOT_READY);
    pthread_t releaser = thread_start(release_later, buffer->host);
    result = cu.StreamSynchronize(stream);
    pthread_join(releaser, NULL);
    EXPECT_OK(result);
}

TEST(a_waiting_stream_sees_a_write_made_during_a_synchronize)
{
    for_each_registered(SHAPES_PRIVATE, FLAGS, check_wait_value);
}

/* Keeps the mirror moving both ways, much more often than the background sweep would. */
struct stirrer {
    pthread_t thread;
    CUcontext context;
    CUstream stream;
    CUdeviceptr word;
    uint32_t stop;
};

static void *stir(void *argument)
{
    struct stirrer *stirrer = argument;
    EXPECT_OK(cu.CtxSetCurrent(stirrer->context));
    while (!word_load(&stirrer->stop)) {
        EXPECT_OK(cu.MemsetD32Async(stirrer->word, 0, 1, stirrer->stream));
        EXPECT_OK(cu.StreamSynchronize(stirrer->stream));
    }
    return NULL;
}

static void stirrer_stop(void *argument)
{
    struct stirrer *stirrer = argument;
    word_store(&stirrer->stop, true);
    pthread_join(stirrer->thread, NULL);
}

static void stir_until_the_case_ends(void)
{
    static struct stirrer stirrer;
    stirrer = (struct stirrer){.context = fixture_context()};
    stirrer.stream = fixture_stream();
    stirrer.word = fixture_device_memory(sizeof(uint32_t));
    stirrer.thread = thread_start(stir, &stirrer);
    test_defer(stirrer_stop, &stirrer);
}

/* Both counters pass a carry through every byte, where a torn word would step out of order. */
#define COUNT_FIRST 0x00fff000U
#define COUNT_LAST 0x01001000U

static void count_side_by_side(const struct buffer *buffer, size_t gpu_offset, size_t host_offset)
{
    CUstream stream = fixture_stream();
    uint8_t *theirs = buffer->host + gpu_offset, *ours = buffer->host + host_offset;
    uint32_t seen = COUNT_FIRST, count = 0;
    word_store(theirs, seen);
    word_store(ours, count);
    EXPECT_OK(kernel_launch(fixture_kernels()->count_u32, stream, buffer->device + gpu_offset,
                            COUNT_FIRST, COUNT_LAST, 500));

    uint64_t deadline = now_ns() + PATIENCE;
    while (seen != COUNT_LAST && now_ns() < deadline) {
        uint32_t now = word_load(theirs);
        EXPECT_GE(now, seen);
        EXPECT_LE(now, COUNT_LAST);
        seen = now;
        EXPECT_EQ(word_load(ours), count);
        word_store(ours, ++count);
    }
    EXPECT_OK(cu.StreamSynchronize(stream));
    EXPECT_EQ(seen, COUNT_LAST);
    EXPECT_EQ(word_load(theirs), COUNT_LAST);
    EXPECT_EQ(word_load(ours), count);
}

static void check_side_by_side(struct buffer *buffer)
{
    for (int which = 0; which < PLACES; which++)
        count_side_by_side(buffer, place(buffer, which), place(buffer, which) + 8);
    count_side_by_side(buffer, 0, 4);
    count_side_by_side(buffer, 4, 0);
}

TEST(neighbouring_words_are_neither_undone_nor_torn)
{
    stir_until_the_case_ends();
    for_each_registered(SHAPE_RAGGED, FLAGS, check_side_by_side);
}

static void check_watched(struct buffer *buffer)
{
    CUstream stream = fixture_stream();
    uint32_t *started = work_pinned_word(), *torn = work_pinned_word();
    word_store(buffer->host, COUNT_FIRST);
    word_store(torn, UINT32_MAX);
    EXPECT_OK(
        kernel_launch(fixture_kernels()->count_u32, stream, client_address(started), 1, 1, 0));
    uint64_t deadline = now_ns() + PATIENCE;
    EXPECT_OK(kernel_launch(fixture_kernels()->watch_u32, stream, buffer->device, COUNT_LAST,
                            client_address(torn), PATIENCE));
    EXPECT(word_await(started, 1));

    for (uint32_t value = COUNT_FIRST; value <= COUNT_LAST; value++) {
        word_store(buffer->host, value);
        if (value % 128 == 127)
            sleep_ns(MILLISECOND / 10);
    }
    EXPECT_OK(cu.StreamSynchronize(stream));
    EXPECT_EQ(word_load(torn), 0);
    EXPECT_LE(now_ns(), deadline);
}

TEST(a_kernel_sees_no_torn_word)
{
    stir_until_the_case_ends();
    for_each_registered(SHAPE_SMALL | SHAPE_ALIGNED, FLAGS, check_watched);
}

/*
 * Each side changes alternate bytes of every word before it learns of the other's changes. They
 * take turns, since the docs state a race for bytes of one word at the very same instant.
 */
static void check_alternate_bytes(struct buffer *buffer)
{
    CUstream stream = fixture_stream();
    uint32_t *finished = work_pinned_word();
    uint8_t *expected = pages_map(buffer->size);
    pattern_fill(buffer->host, buffer->size, 1);
    pattern_fill(expected, buffer->size, 1);

    for (uint32_t round = 1; round <= 2; round++) {
        EXPECT_OK(kernel_launch(fixture_kernels()->add_u8, stream, buffer->device, buffer->device,
                                buffer->size / 2, 2, 3));
        EXPECT_OK(kernel_launch(fixture_kernels()->count_u32, stream, client_address(finished),
                                round, round, 0));
        EXPECT(word_await(finished, round));
        for (size_t i = 0; i < buffer->size; i += 2) {
            expected[i] += 3;
            buffer->host[i + 1] = expected[i + 1] += 5;
        }
    }
    EXPECT_OK(cu.StreamSynchronize(stream));
    EXPECT_BYTES(buffer->host, expected, buffer->size);

    uint8_t *on_gpu = pages_map(buffer->size);
    EXPECT_OK(cu.MemcpyDtoH(on_gpu, buffer->device, buffer->size));
    EXPECT_BYTES(on_gpu, expected, buffer->size);
}

TEST(bytes_of_one_word_are_merged)
{
    for_each_registered(SHAPE_SMALL | SHAPE_RAGGED, FLAGS, check_alternate_bytes);
}
