/* Mirrored data is there when a flag shows that a memory operation or a small copy sets. */
#include "../order/scene.h"

#define DATA MIB

enum {
    ROUNDS = 8
};

enum setter {
    BY_WRITE,
    BY_BATCH,
    BY_BATCH_THAT_WAITS,
    BY_MEMSET,
    BY_COPY,
    BY_BATCH_COPY,
    SETTERS
};

/* `source` holds the value, in device memory. */
static void queue_flag(enum setter setter, CUdeviceptr flag, uint32_t value, CUdeviceptr source,
                       CUstream stream)
{
    CUstreamBatchMemOpParams operations[] = {
        {.waitValue = {CU_STREAM_MEM_OP_WRITE_VALUE_32, flag, .value = value}},
        {.waitValue = {CU_STREAM_MEM_OP_WAIT_VALUE_32, flag, .value = value}}};
    CUmemcpyAttributes attributes = {.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};

    test_note("setter %d", setter);
    if (setter == BY_WRITE)
        EXPECT_OK(cu.StreamWriteValue32(stream, flag, value, 0));
    else if (setter <= BY_BATCH_THAT_WAITS)
        EXPECT_OK(cu.StreamBatchMemOp(stream, setter == BY_BATCH ? 1 : 2, operations, 0));
    else if (setter == BY_MEMSET)
        EXPECT_OK(cu.MemsetD32Async(flag, value, 1, stream));
    else if (setter == BY_COPY || !cu.MemcpyBatchAsync)
        EXPECT_OK(cu.MemcpyAsync(flag, source, sizeof value, stream));
    else
        EXPECT_OK(cu.MemcpyBatchAsync(&flag, &source, &(size_t){sizeof value}, 1, &attributes,
                                      &(size_t){0}, 1, stream));
}

/* From the end, where the sweep comes last. The flag orders these reads, unseen by a sanitizer. */
__attribute__((no_sanitize_thread)) static bool holds_ramp(const uint32_t *words, uint32_t first)
{
    for (uint32_t i = DATA / 4; i--;)
        if (words[i] != first + i)
            return false;
    return true;
}

static void expect_data_before_flag(uint32_t *flag, CUdeviceptr address, enum setter first,
                                    enum setter last)
{
    struct frame frame = frame_register(DATA, MAPPED);
    CUdeviceptr source = fixture_device_memory(sizeof *flag);
    CUstream stream = fixture_stream();

    for (enum setter setter = first; setter <= last; setter++) {
        for (int round = 0; round < ROUNDS; round++) {
            uint32_t value = work_next_value();
            EXPECT_OK(kernel_launch(fixture_kernels()->fill_u32, stream, source, 1, value, 0));
            EXPECT_OK(kernel_launch(fixture_kernels()->fill_u32, stream, frame.device, DATA / 4,
                                    value, 1));
            queue_flag(setter, address, value, source, stream);
            EXPECT(word_await(flag, value));
            EXPECT(holds_ramp(frame.words, value));
        }
    }
    EXPECT_OK(cu.StreamSynchronize(stream));
}

TEST(a_pinned_flag_shows_after_the_data)
{
    fixture_context();

    uint32_t *flag = work_pinned_word();
    expect_data_before_flag(flag, client_address(flag), BY_WRITE, SETTERS - 1);
}

TEST(so_does_one_in_a_range_that_is_only_copied)
{
    uint32_t *flag = (uint32_t *)pages_map(page_size());

    fixture_context();
    fixture_register(flag, sizeof *flag, 0);
    expect_data_before_flag(flag, client_address(flag), BY_COPY, BY_BATCH_COPY);
}

TEST(work_behind_a_wait_for_a_flag_gets_what_the_host_wrote_before_it)
{
    struct frame frame = frame_register(FRAME, MAPPED);
    uint32_t *flag = work_pinned_word(), *last = frame.words + FRAME / 4 - 1;
    CUstream stream = fixture_stream();

    for (uint32_t round = 1; round <= 2 * ROUNDS; round++) {
        CUstreamBatchMemOpParams wait = {
            .waitValue = {CU_STREAM_MEM_OP_WAIT_VALUE_32, client_address(flag), .value = round}};
        EXPECT_OK(round % 2 ? cu.StreamBatchMemOp(stream, 1, &wait, 0)
                            : cu.StreamWaitValue32(stream, client_address(flag), round, 0));
        EXPECT_OK(kernel_launch(fixture_kernels()->add_u32, stream, frame.device,
                                frame.device + FRAME - 4, 1, 0));
        sleep_ns(5 * MILLISECOND);
        word_store(last, round);
        word_store(flag, round);
        EXPECT_OK(cu.StreamSynchronize(stream));
        EXPECT_EQ(frame.words[0], round);
    }
}

TEST(a_kernel_that_polls_a_flag_gets_what_the_host_wrote_before_it)
{
    struct frame frame = frame_register(FRAME, MAPPED);
    CUdeviceptr flag = fixture_device_memory(sizeof(uint32_t));
    CUdeviceptr source = fixture_device_memory(sizeof(uint32_t));
    CUstream polling = fixture_stream(), setting = fixture_stream();

    EXPECT_OK(cu.MemsetD32(flag, 0, 1));
    /* A real driver may load a kernel at its first launch, and wait for the others to do so. */
    EXPECT_OK(kernel_launch(fixture_kernels()->add_u32, NULL, source, flag, 1, 0));
    for (uint32_t round = 1; round <= 2 * SETTERS; round++) {
        EXPECT_OK(cu.MemsetD32(source, round, 1));
        EXPECT_OK(cu.CtxSynchronize());
        EXPECT_OK(kernel_launch(fixture_kernels()->wait_u32, polling, flag, round, frame.device + 4,
                                round, PATIENCE));
        EXPECT_OK(kernel_launch(fixture_kernels()->add_u32, polling, frame.device,
                                frame.device + FRAME - 4, 1, 0));
        sleep_ns(5 * MILLISECOND);
        word_store(frame.words + FRAME / 4 - 1, round);
        queue_flag(round % SETTERS, flag, round, source, setting);
        EXPECT_OK(cu.CtxSynchronize());
        EXPECT_EQ(frame.words[0], round);
    }
}

TEST_ALONE(a_graph_orders_data_with_the_flags_that_it_waits_for_and_sets)
{
    struct frame frame = frame_register(DATA, MAPPED), input = frame_register(DATA, MAPPED);
    uint32_t *go = work_pinned_word(), *done = work_pinned_word();
    CUstream stream = fixture_stream();

    REQUIRE_CALL(cu.GraphAddBatchMemOpNode);
    EXPECT_OK(cu.StreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    stream_hold_on(stream, go);
    EXPECT_OK(
        kernel_launch(fixture_kernels()->add_u32, stream, frame.device, input.device, DATA / 4, 0));
    queue_flag(BY_WRITE, client_address(done), 1, 0, stream);

    CUgraphExec graph = work_end_capture(stream);
    for (int round = 0; round < ROUNDS; round++) {
        uint32_t value = work_next_value();
        word_store(go, 0);
        word_store(done, 0);
        EXPECT_OK(cu.GraphLaunch(graph, stream));
        sleep_ns(5 * MILLISECOND);
        ramp_fill(input.words, DATA, value);
        word_store(go, 1);
        EXPECT(word_await(done, 1));
        EXPECT(holds_ramp(frame.words, value));
        EXPECT_OK(cu.StreamSynchronize(stream));
    }
}

TEST_ALONE(flags_cost_no_host_function_where_there_is_nothing_to_carry)
{
    fixture_kernels();
    sim_require();
    fixture_register(pages_map(MIB), MIB, MAPPED);

    CUdeviceptr flag = client_address(work_pinned_word()), source = fixture_device_memory(KIB);
    CUstream stream = fixture_stream();
    for (enum setter setter = 0; setter < SETTERS; setter++) {
        work_delay(stream);
        queue_flag(setter, flag, 1, source, stream);
    }
    EXPECT_OK(cu.StreamSynchronize(stream));
    EXPECT_EQ(host_steps(), 0);
}

TEST_ALONE(hundreds_of_flags_wait_in_a_stream_that_waits_for_their_thread)
{
    struct frame frame = frame_register(4 * KIB, MAPPED);
    CUdeviceptr flag = client_address(work_pinned_word()), source = fixture_device_memory(KIB);
    CUstream stream = fixture_stream();
    uint32_t *hold = stream_hold(stream);
    pthread_t releaser = thread_start(release_at_last, hold);

    for (int i = 0; i < 200; i++) {
        EXPECT_OK(kernel_launch(fixture_kernels()->fill_u32, stream, frame.device, 1, i, 0));
        queue_flag(BY_COPY, flag, 0, source, stream);
    }
    expect_still_held(hold, releaser);
    EXPECT_OK(cu.StreamSynchronize(stream));
    EXPECT_EQ(frame.words[0], 199);
}
