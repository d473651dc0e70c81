/* Data that was written before a mirrored flag is there when the flag shows, to either side. */
#include "scene.h"

enum {
    ROUNDS = 12,
    ENTRIES = 400
};

struct channel {
    uint32_t *flag, *data;
    size_t words;
};

static CUdeviceptr on_gpu(uint32_t *word)
{
    return fixture_device_pointer(word);
}

/* From both ends inwards, since the ends are what a wrong order leaves for last. */
static void expect_data(struct channel channel, const uint32_t *data, uint32_t round)
{
    for (size_t i = 0; i <= channel.words / 2; i++) {
        size_t last = channel.words - 1 - i;
        if (i < channel.words && (word_load(data + i) != round || word_load(data + last) != round))
            FAIL("round %u: the flag is set, but word %zu or %zu is old", round, i, last);
    }
}

static void queue_message(struct channel channel, CUstream stream, uint32_t round)
{
    CUfunction fill = fixture_kernels()->fill_u32;

    EXPECT_OK(kernel_launch(fill, stream, on_gpu(channel.data), channel.words, round, 0));
    EXPECT_OK(kernel_launch(fill, stream, on_gpu(channel.flag), 1, round, 0));
}

static void expect_order_to_host(struct channel channel)
{
    CUstream stream = fixture_stream();

    for (uint32_t round = 1; round <= ROUNDS; round++) {
        queue_message(channel, stream, round);
        EXPECT(word_await(channel.flag, round));
        expect_data(channel, channel.data, round);
    }
    EXPECT_OK(cu.StreamSynchronize(stream));
}

/* A kernel waits for the flag, and the next copies the data to where the host can check it. */
static CUdeviceptr queue_receipt(struct channel channel, CUstream stream, uint32_t round)
{
    CUdeviceptr copy = fixture_device_memory(4 * channel.words);

    EXPECT_OK(kernel_launch(fixture_kernels()->wait_u32, stream, on_gpu(channel.flag), round, copy,
                            0, PATIENCE));
    EXPECT_OK(kernel_launch(fixture_kernels()->add_u32, stream, copy, on_gpu(channel.data),
                            channel.words, 0));
    return copy;
}

static void expect_receipt(struct channel channel, CUstream stream, CUdeviceptr copy,
                           uint32_t round)
{
    uint32_t *seen = (uint32_t *)pages_map(4 * channel.words);

    EXPECT_OK(cu.StreamSynchronize(stream));
    EXPECT_OK(cu.MemcpyDtoH(seen, copy, 4 * channel.words));
    expect_data(channel, seen, round);
}

static void expect_order_to_gpu(struct channel channel)
{
    CUstream stream = fixture_stream();
    uint64_t random = 1;

    for (uint32_t round = ROUNDS + 1; round <= 2 * ROUNDS; round++) {
        CUdeviceptr copy = queue_receipt(channel, stream, round);
        sleep_ns(random_below(&random, 4 * MILLISECOND));
        for (size_t i = 0; i < channel.words; i++)
            word_store(channel.data + i, round);
        word_store(channel.flag, round);
        expect_receipt(channel, stream, copy, round);
    }
}

static void expect_order(struct channel channel)
{
    expect_order_to_host(channel);
    expect_order_to_gpu(channel);
}

/* The places are in words, within one range that has a page more at each end. */
static struct channel in_one_range(size_t size, ptrdiff_t flag, ptrdiff_t data)
{
    uint32_t *words = frame_register(size + 8 * KIB, MAPPED).words + KIB;

    return (struct channel){words + flag, words + data, size / 4};
}

TEST(a_flag_in_its_own_line)
{
    expect_order(in_one_range(MIB, 0, 16));
    expect_order(in_one_range(32 * KIB, 0, 16));
}

TEST(a_flag_just_before_its_data)
{
    expect_order(in_one_range(MIB, 0, 1));
    expect_order(in_one_range(32 * KIB, 15, 16));
}

TEST(a_flag_just_after_its_data)
{
    expect_order(in_one_range(MIB, MIB / 4, 0));
    expect_order(in_one_range(32 * KIB, 8 * KIB + 1, 1));
}

TEST(a_flag_in_another_range)
{
    uint32_t *small = frame_register(4 * KIB, MAPPED).words;
    uint32_t *large = frame_register(3 * MIB, MAPPED).words;
    uint32_t *later = frame_register(256 * KIB, MAPPED).words;

    expect_order((struct channel){small, large, 3 * MIB / 4});
    expect_order((struct channel){later + KIB, large, 3 * MIB / 4});
    expect_order((struct channel){later + 2 * KIB, small + 64, 512});
}

/* The kernels never pause, and wait only for room. */
static void expect_ring(uint32_t *head, uint32_t *tail, uint32_t *entries, size_t words)
{
    const uint32_t slots = 64;
    CUfunction fill = fixture_kernels()->fill_u32;
    CUstream stream = fixture_stream();

    for (uint32_t sent = 0, taken = 0; taken < ENTRIES;) {
        for (; sent < ENTRIES && sent < taken + slots; sent++) {
            uint32_t *entry = entries + sent % slots * words;
            EXPECT_OK(kernel_launch(fill, stream, on_gpu(entry), words, sent + 1, 0));
            EXPECT_OK(kernel_launch(fill, stream, on_gpu(head), 1, sent + 1, 0));
        }
        for (uint32_t shown = word_load(head); taken < shown; word_store(tail, ++taken))
            expect_data((struct channel){.words = words}, entries + taken % slots * words,
                        taken + 1);
        sleep_ns(MILLISECOND / 50);
    }
    EXPECT_OK(cu.StreamSynchronize(stream));
    EXPECT_EQ(word_load(tail), ENTRIES);
}

TEST(a_ring_with_a_head_and_a_tail)
{
    uint32_t *ring = frame_register(128 * KIB, MAPPED).words;

    expect_ring(ring, ring + 1, ring + 2, 256);
}

TEST(a_ring_whose_head_is_in_a_range_of_its_own)
{
    uint32_t *header = frame_register(64, MAPPED).words;

    expect_ring(header, header + 1, frame_register(MIB, MAPPED).words, 4 * KIB);
}

enum {
    LOG_START = 64,
    LOG_ENTRY = 3,
    LOG_ENTRIES = 20000
};

static void *append_without_rest(void *words)
{
    uint32_t *log = words;

    for (uint32_t head = 0; head < LOG_ENTRIES; word_store(log, ++head)) {
        for (size_t i = 0; i < LOG_ENTRY; i++)
            word_store(log + LOG_START + head * LOG_ENTRY + i, head + 1);
        for (uint64_t end = now_ns() + 2000; now_ns() < end;)
            continue;
    }
    return NULL;
}

/* The simulated kernel reads in the order of the addresses, and so the head first. */
TEST(a_head_is_no_newer_than_its_entries_when_the_passes_run_out)
{
    const size_t words = LOG_START + LOG_ENTRY * LOG_ENTRIES;
    uint32_t *seen = (uint32_t *)pages_map(4 * words);
    CUfunction add = fixture_kernels()->add_u32;
    CUdeviceptr copy = fixture_device_memory(4 * words);

    sim_require();
    for (int turn = 0; turn < 8; turn++) {
        struct frame log = frame_register(4 * words, MAPPED);
        pthread_t writer = thread_start(append_without_rest, log.words);
        do {
            EXPECT_OK(kernel_launch(add, NULL, copy, log.device, words, 0));
            EXPECT_OK(cu.MemcpyDtoH(seen, copy, 4 * words));
            for (size_t i = 0; i < seen[0] * LOG_ENTRY; i++)
                EXPECT_EQ(seen[LOG_START + i], i / LOG_ENTRY + 1);
        } while (seen[0] < LOG_ENTRIES);
        pthread_join(writer, NULL);
    }
}

static struct channel between_processes;
static uint32_t *acknowledged;

static void read_with_no_cuda(void *unused)
{
    (void)unused;
    for (uint32_t round = 1; round <= ROUNDS; round++) {
        for (uint64_t end = now_ns() + PATIENCE; word_load(between_processes.flag) != round;)
            EXPECT_LE(now_ns(), end);
        expect_data(between_processes, between_processes.data, round);
        word_store(acknowledged, round);
    }
}

static void register_segment(void)
{
    fixture_kernels();
    fixture_register(between_processes.flag, 4 * between_processes.words + 64, MAPPED);
}

static void read_by_kernels(void *unused)
{
    (void)unused;
    register_segment();

    CUstream stream = fixture_stream();
    for (uint32_t round = 1; round <= ROUNDS; round++) {
        expect_receipt(between_processes, stream, queue_receipt(between_processes, stream, round),
                       round);
        word_store(acknowledged, round);
    }
}

/* The writer waits with a CUDA call in every other round. */
static void expect_order_for_another_process(void (*reader)(void *))
{
    uint32_t *words = (uint32_t *)pages_map_shared(4 * MIB + 64);

    between_processes = (struct channel){words, words + 16, MIB};
    acknowledged = (uint32_t *)pages_map_shared(page_size());

    pid_t child = child_start(reader, NULL);
    register_segment();

    CUstream stream = fixture_stream();
    for (uint32_t round = 1; round <= ROUNDS; round++) {
        queue_message(between_processes, stream, round);
        if (round % 2)
            EXPECT_OK(cu.StreamSynchronize(stream));
        EXPECT(word_await(acknowledged, round));
    }
    EXPECT_EQ(child_finish(child), 0);
}

TEST_ALONE(a_reader_in_another_process)
{
    expect_order_for_another_process(read_with_no_cuda);
}

TEST_ALONE(two_processes_kernels_talk_through_one_segment)
{
    expect_order_for_another_process(read_by_kernels);
}

/* The large mirror makes the sweep hold the 1 for long, and the wait comes meanwhile. */
TEST(a_flag_that_has_gone_back_stays_back)
{
    struct frame busy = frame_register(4 * KIB, MAPPED);
    CUfunction fill = fixture_kernels()->fill_u32;
    CUstream stream = fixture_stream();
    struct frame large = frame_register(16 * MIB, MAPPED);

    for (uint64_t i = 0; i < 40; i++) {
        EXPECT_OK(kernel_launch(fill, stream, large.device, 1, 0, 0));
        EXPECT_OK(kernel_launch(fill, stream, busy.device, 1, 1, 0));

        uint32_t *hold = stream_hold(stream);
        EXPECT_OK(kernel_launch(fill, stream, busy.device, 1, 0, 0));
        sleep_ns(i % 20 * MILLISECOND);
        word_store(hold, 1);
        EXPECT_OK(cu.StreamSynchronize(stream));
        sleep_ns(30 * MILLISECOND);
        EXPECT_EQ(word_load(busy.words), 0);
    }
}
