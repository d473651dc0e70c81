/* What the shim keeps in the driver is bounded, however much work waits. */
#include "scene.h"

#define BUDGET (160 * MIB)

TEST(staging_for_hundreds_of_streams_is_within_the_budget)
{
    enum {
        STREAMS = 200
    };
    fixture_context();
    sim_require();

    uint8_t *pages = pages_map(2 * MIB);
    uint8_t *seen = pages_map(2 * MIB);
    CUdeviceptr device = fixture_device_memory(2 * MIB);
    uint32_t *hold = stream_hold(fixture_stream());
    CUevent copied = NULL;
    long long before = sim_count("pinned_bytes");

    fixture_register(pages, 2 * MIB, 0);
    EXPECT_OK(cu.EventCreate(&copied, CU_EVENT_DISABLE_TIMING));
    for (int i = 0; i < STREAMS; i++) {
        CUstream stream = fixture_stream();
        stream_hold_on(stream, hold);
        /* They write the same bytes, so they take turns. */
        EXPECT_OK(cu.StreamWaitEvent(stream, copied, 0));
        EXPECT_OK(cu.MemcpyHtoDAsync(device, pages, 2 * MIB, stream));
        EXPECT_OK(cu.EventRecord(copied, stream));
    }
    EXPECT_OK(cu.EventDestroy(copied));
    EXPECT_GE(counter("staged_copies"), STREAMS);
    EXPECT_LE(sim_count("pinned_bytes") - before, BUDGET);

    pattern_fill(pages, 2 * MIB, 8);
    word_store(hold, 1);
    EXPECT_OK(cu.CtxSynchronize());
    EXPECT_OK(cu.MemcpyDtoH(seen, device, 2 * MIB));
    EXPECT_PATTERN(seen, 2 * MIB, 8);

    /* The idle blocks of ranges share it. */
    for (int i = 0; i < 3; i++) {
        uint8_t *large = pages_map(50 * MIB);
        fixture_register(large, 50 * MIB, CU_MEMHOSTREGISTER_DEVICEMAP);
        EXPECT_OK(cu.MemHostUnregister(large));
        EXPECT_LE(sim_count("pinned_bytes") - before, BUDGET);
    }
}

TEST_ALONE(small_copies_on_many_streams_leave_few_blocks_behind)
{
    fixture_context();
    sim_require();

    uint8_t *pages = pages_map(64 * KIB);
    uint32_t *hold = stream_hold(fixture_stream());

    EXPECT_OK(cu.MemHostRegister(pages, 64 * KIB, 0));
    for (int i = 0; i < 200; i++) {
        CUstream stream = fixture_stream();
        stream_hold_on(stream, hold);
        EXPECT_OK(cu.MemcpyHtoDAsync(fixture_device_memory(64 * KIB), pages, 64 * KIB, stream));
    }
    word_store(hold, 1);
    EXPECT_OK(cu.MemHostUnregister(pages));
    /* The 16 idle ones, the context's scratch memory, and this case's word. */
    EXPECT_LE(sim_count("pinned_blocks"), 18);
}

TEST(a_staged_download_takes_one_host_step)
{
    fixture_context();
    sim_require();

    uint8_t *pages = pages_map(FRAME);
    CUdeviceptr device = fixture_device_memory(FRAME);
    CUstream stream = fixture_stream();

    fixture_register(pages, FRAME, 0);
    uint32_t *hold = stream_hold(stream);
    EXPECT_OK(kernel_launch(fixture_kernels()->fill_u32, stream, device, FRAME / 4, 5, 1));

    long long before = host_steps();
    EXPECT_OK(cu.MemcpyDtoHAsync(pages, device, FRAME, stream));
    EXPECT_EQ(host_steps() - before, 1);
    word_store(hold, 1);
    EXPECT_OK(cu.StreamSynchronize(stream));
    EXPECT_EQ(ramp_errors(pages, FRAME, 5), 0);
}

TEST(waiting_copies_share_one_event)
{
    fixture_context();
    sim_require();

    uint8_t *pages = pages_map(16 * MIB);
    CUdeviceptr device = fixture_device_memory(4 * KIB);
    CUstream stream = fixture_stream();

    fixture_register(pages, 16 * MIB, 0);
    stream_hold(stream);

    long long before = sim_count("events") + sim_count("cuEventQuery");
    for (int i = 0; i < 1000; i++)
        EXPECT_OK(cu.MemcpyHtoDAsync(device, pages + 2 * MIB, 4 * KIB, stream));
    EXPECT_LE(sim_count("events") + sim_count("cuEventQuery") - before, 1);
}

TEST(waiting_pieces_go_at_the_first_wait_that_finds_the_gpu_idle)
{
    fixture_context();
    sim_require();

    uint8_t *pages = pages_map(16 * MIB);
    CUstream stream = fixture_stream();
    uint32_t *hold = stream_hold(stream);
    long long before = sim_count("registered_bytes");

    fixture_register(pages, 16 * MIB, 0);
    fixture_device_pointer(pages);
    word_store(hold, 1);
    EXPECT_OK(cu.StreamSynchronize(stream));
    EXPECT_EQ(sim_count("registered_bytes"), before);
}

static void *launch_and_copy(void *word)
{
    CUdeviceptr device = *(CUdeviceptr *)word;
    uint32_t seen = 0;

    EXPECT_OK(kernel_launch(fixture_kernels()->fill_u32, CU_STREAM_PER_THREAD, device, 1, 7, 0));
    EXPECT_OK(cu.MemcpyDtoH(&seen, device, sizeof seen));
    EXPECT_EQ(seen, 7);
    return NULL;
}

TEST_ALONE(threads_that_come_and_go_leave_no_events)
{
    fixture_kernels();
    sim_require();

    CUdeviceptr word = fixture_device_memory(sizeof(uint32_t));
    for (int i = 0; i < 300; i++)
        pthread_join(thread_start(launch_and_copy, &word), NULL);
    EXPECT_LE(sim_count("events"), 50);
}
