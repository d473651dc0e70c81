/* A kernel and a host that talk through a mirror are told so, and nobody else is. */
#include "scene.h"

#include <string.h>

#define WARNING "a flag can show before its data"

TEST(frames_that_are_waited_for_are_no_exchange)
{
    struct frame frames[] = {frame_register(FRAME, CU_MEMHOSTREGISTER_DEVICEMAP),
                             frame_register(4 * KIB, CU_MEMHOSTREGISTER_DEVICEMAP)};
    CUstream stream = fixture_stream();
    long long before = counter("unordered_exchanges");

    for (uint32_t i = 0; i < 20; i++) {
        struct frame frame = frames[i % 2];
        uint32_t *hold = stream_hold(stream);
        frame.words[0] = i;
        EXPECT_OK(
            kernel_launch(fixture_kernels()->add_u32, stream, frame.device, frame.device, 1, 1));
        sleep_ns(i % 3 * 3 * MILLISECOND);
        word_store(hold, 1);
        EXPECT_OK(cu.StreamSynchronize(stream));
        EXPECT_EQ(frame.words[0], i + 1);
    }
    EXPECT_EQ(counter("unordered_exchanges"), before);
}

enum way_to_wait {
    BLOCKING_COPY,
    COPY_TO_UNREGISTERED_MEMORY,
    UNREGISTERING,
    RESETTING
};

static void expect_no_exchange(enum way_to_wait way)
{
    struct frame frame = frame_register(4 * KIB, CU_MEMHOSTREGISTER_DEVICEMAP);
    CUfunction count = fixture_kernels()->count_u32;
    long long before = counter("unordered_exchanges");
    CUdeviceptr word = 0;
    uint32_t seen;

    EXPECT_OK(cu.MemAlloc(&word, sizeof seen));
    /* The first gives the host time to begin its wait. */
    EXPECT_OK(kernel_launch(count, NULL, word, 1, 2, 100 * MILLISECOND));
    EXPECT_OK(kernel_launch(count, NULL, frame.device, 1, 10, 10 * MILLISECOND));
    if (way == BLOCKING_COPY)
        EXPECT_OK(cu.MemcpyDtoH(&seen, word, sizeof seen));
    else if (way == COPY_TO_UNREGISTERED_MEMORY)
        EXPECT_OK(cu.MemcpyDtoHAsync(&seen, word, sizeof seen, NULL));
    else if (way == UNREGISTERING)
        EXPECT_OK(cu.MemHostUnregister(frame.words));
    else
        EXPECT_OK(cu.DevicePrimaryCtxReset(0));
    EXPECT_EQ(frame.words[0], 10);
    EXPECT_EQ(counter("unordered_exchanges"), before);
}

TEST_ALONE(nor_is_a_kernel_that_a_blocking_copy_waits_for)
{
    expect_no_exchange(BLOCKING_COPY);
}

TEST_ALONE(nor_one_that_a_copy_to_unregistered_memory_waits_for)
{
    expect_no_exchange(COPY_TO_UNREGISTERED_MEMORY);
}

TEST_ALONE(nor_one_that_unregistering_waits_for)
{
    expect_no_exchange(UNREGISTERING);
}

TEST_ALONE(nor_one_that_the_end_of_its_context_waits_for)
{
    expect_no_exchange(RESETTING);
}

TEST(a_flag_for_a_running_kernel_is_counted_and_warned_of_once)
{
    struct frame frame = frame_register(4 * KIB, CU_MEMHOSTREGISTER_DEVICEMAP);
    CUstream stream = fixture_stream();
    long long before = counter("unordered_exchanges");

    log_capture_begin();
    for (uint32_t i = 1; i <= 5; i++) {
        EXPECT_OK(kernel_launch(fixture_kernels()->wait_u32, stream, frame.device, i,
                                frame.device + 64, i, PATIENCE));
        sleep_ns(40 * MILLISECOND);
        word_store(frame.words, i);
        EXPECT(word_await(&frame.words[16], i));
    }
    EXPECT_OK(cu.StreamSynchronize(stream));

    const char *log = log_capture_end();
    EXPECT_TEXT(log, WARNING);
    EXPECT_NO_TEXT(strstr(log, WARNING) + 1, WARNING);
    EXPECT_GE(counter("unordered_exchanges") - before, 2);
}

TEST(so_is_a_running_kernels_word_to_a_polling_host)
{
    struct frame frame = frame_register(4 * KIB, CU_MEMHOSTREGISTER_DEVICEMAP);
    CUstream stream = fixture_stream();
    long long before = counter("unordered_exchanges");

    EXPECT_OK(
        kernel_launch(fixture_kernels()->count_u32, stream, frame.device, 1, 20, 10 * MILLISECOND));
    EXPECT(word_await(frame.words, 20));
    EXPECT_GE(counter("unordered_exchanges") - before, 1);
}

TEST(also_while_other_streams_get_work)
{
    struct frame frame = frame_register(4 * KIB, CU_MEMHOSTREGISTER_DEVICEMAP);
    CUstream stream = fixture_stream(), other = fixture_stream();
    uint32_t *word = work_pinned_word();
    long long before = counter("unordered_exchanges");

    EXPECT_OK(
        kernel_launch(fixture_kernels()->count_u32, stream, frame.device, 1, 20, 10 * MILLISECOND));
    for (uint64_t end = now_ns() + PATIENCE; word_load(frame.words) != 20 && now_ns() < end;) {
        EXPECT_OK(cu.StreamWaitValue32(other, (uintptr_t)word, 0, CU_STREAM_WAIT_VALUE_GEQ));
        sleep_ns(MILLISECOND / 4);
    }
    EXPECT_GE(counter("unordered_exchanges") - before, 1);
}

TEST(a_kernels_word_arrives_during_a_burst_of_other_work)
{
    struct frame frame = frame_register(4 * KIB, CU_MEMHOSTREGISTER_DEVICEMAP);
    CUstream stream = fixture_stream(), other = fixture_stream();
    uint32_t *word = work_pinned_word();

    EXPECT_OK(
        kernel_launch(fixture_kernels()->count_u32, stream, frame.device, 1, 3, 10 * MILLISECOND));
    for (uint64_t end = now_ns() + PATIENCE; word_load(frame.words) != 3;) {
        EXPECT_OK(cu.StreamWaitValue32(other, (uintptr_t)word, 0, CU_STREAM_WAIT_VALUE_GEQ));
        EXPECT_LE(now_ns(), end);
    }
}
