/* A kernel and a host that both write mirrored memory at once are told so, and nobody else is. */
#include "scene.h"

#include <string.h>

#define WARNING "both changed mirrored memory"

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

TEST(nor_is_a_kernels_word_to_a_polling_host)
{
    struct frame frame = frame_register(4 * KIB, CU_MEMHOSTREGISTER_DEVICEMAP);
    long long before = counter("unordered_exchanges");

    EXPECT_OK(kernel_launch(fixture_kernels()->count_u32, NULL, frame.device, 1, 10, MILLISECOND));
    EXPECT(word_await(frame.words, 10));
    EXPECT_EQ(counter("unordered_exchanges"), before);
}

TEST(writes_that_cross_are_counted_and_warned_of_once)
{
    struct frame frame = frame_register(4 * KIB, CU_MEMHOSTREGISTER_DEVICEMAP);
    long long before = counter("unordered_exchanges");

    log_capture_begin();
    EXPECT_OK(
        kernel_launch(fixture_kernels()->count_u32, NULL, frame.device, 1, 100, 2 * MILLISECOND));
    for (uint32_t i = 0; word_load(frame.words) != 100; i++)
        word_store(&frame.words[16], i);
    EXPECT_OK(cu.CtxSynchronize());

    const char *log = log_capture_end();
    EXPECT_TEXT(log, WARNING);
    EXPECT_NO_TEXT(strstr(log, WARNING) + 1, WARNING);
    EXPECT_GE(counter("unordered_exchanges") - before, 2);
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
