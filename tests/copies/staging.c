/* When a copy of a `pageable` range is staged, when it waits, and when its range is promoted. */
#include "../order/scene.h"

#include <stdlib.h>

#define TENSOR (320 * KIB)

static struct {
    uint32_t entered, may_end, ended_in_time;
} callback;

static void block(void *unused)
{
    (void)unused;
    word_store(&callback.entered, 1);
    word_store(&callback.ended_in_time, word_await(&callback.may_end, 1));
}

static void queue_slow_ramp(CUdeviceptr device, size_t size, CUstream stream)
{
    EXPECT_OK(kernel_launch(fixture_kernels()->count_u32, stream, device, 1, 2, 15 * MILLISECOND));
    EXPECT_OK(kernel_launch(fixture_kernels()->fill_u32, stream, device, size / 4, 5, 1));
}

/* Returns the number of promotions. */
static long long download_beside_callback(uint8_t *pages, bool callback_is_first)
{
    long long before = counter("promotions");
    CUdeviceptr device = fixture_device_memory(MIB);
    CUstream working = fixture_stream(), waiting = fixture_stream();

    fixture_register(pages, MIB, 0);
    if (callback_is_first) {
        EXPECT_OK(cu.LaunchHostFunc(waiting, block, NULL));
        EXPECT(word_await(&callback.entered, 1));
    }
    queue_slow_ramp(device, MIB, working);
    EXPECT_OK(cu.MemcpyDtoHAsync(pages, device, MIB, working));
    if (!callback_is_first)
        EXPECT_OK(cu.LaunchHostFunc(waiting, block, NULL));
    EXPECT_OK(cu.StreamSynchronize(working));
    word_store(&callback.may_end, 1);
    EXPECT_OK(cu.StreamSynchronize(waiting));
    EXPECT(word_load(&callback.ended_in_time));
    EXPECT_EQ(ramp_errors(pages, MIB, 5), 0);
    return counter("promotions") - before;
}

TEST_ALONE(a_download_passes_a_callback_that_waits)
{
    fixture_kernels();
    EXPECT_LE(download_beside_callback(pages_map(MIB), true), 1);
}

TEST_ALONE(so_does_one_that_was_staged_before_the_first_callback)
{
    fixture_kernels();
    EXPECT_EQ(download_beside_callback(pages_map(MIB), false), 0);
}

TEST_ALONE(and_one_whose_range_cannot_be_promoted)
{
    setenv("PINSHIM_MIRROR_LIMIT", "64K", 1);
    fixture_kernels();
    EXPECT_EQ(download_beside_callback(pages_map_shared(MIB), true), 0);
}

static uint8_t *register_apart(size_t count, size_t size)
{
    uint8_t *pages = pages_map(count * size);

    for (size_t i = 0; i < count; i++)
        EXPECT_OK(cu.MemHostRegister(pages + i * size, size, 0));
    return pages;
}

static void expect_uploaded(CUdeviceptr device, size_t size, uint32_t seed)
{
    uint8_t *seen = pages_map(size);

    EXPECT_OK(cu.CtxSynchronize());
    EXPECT_OK(cu.MemcpyDtoH(seen, device, size));
    EXPECT_PATTERN(seen, size, seed);
}

TEST_ALONE(uploads_of_many_ranges_wait_in_a_stream_that_waits_for_their_thread)
{
    const size_t count = 100, size = 8 * KIB;

    fixture_context();

    uint8_t *pages = register_apart(count, size);
    CUdeviceptr device = fixture_device_memory(count * size);
    CUstream stream = fixture_stream();
    uint32_t *hold = stream_hold(stream);
    pthread_t releaser = thread_start(release_at_last, hold);

    for (size_t at = 0; at < count * size; at += size)
        EXPECT_OK(cu.MemcpyHtoDAsync(device + at, pages + at, size, stream));
    pattern_fill(pages, count * size, 3);
    expect_still_held(hold, releaser);
    expect_uploaded(device, count * size, 3);
}

TEST_ALONE(so_do_the_items_of_a_long_batch)
{
    enum {
        ITEMS = 100
    };
    CUdeviceptr to[ITEMS], from[ITEMS];
    size_t sizes[ITEMS], first = 0;
    CUmemcpyAttributes attributes = {.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};

    fixture_context();
    REQUIRE_CALL(cu.MemcpyBatchAsync);

    uint8_t *pages = register_apart(1, ITEMS * KIB);
    CUdeviceptr device = fixture_device_memory(ITEMS * KIB);
    CUstream stream = fixture_stream();
    uint32_t *hold = stream_hold(stream);
    pthread_t releaser = thread_start(release_at_last, hold);

    for (size_t i = 0; i < ITEMS; i++) {
        to[i] = device + i * KIB;
        from[i] = client_address(pages + i * KIB);
        sizes[i] = KIB;
    }
    EXPECT_OK(cu.MemcpyBatchAsync(to, from, sizes, ITEMS, &attributes, &first, 1, stream));
    pattern_fill(pages, ITEMS * KIB, 3);
    expect_still_held(hold, releaser);
    expect_uploaded(device, ITEMS * KIB, 3);
}

TEST_ALONE(weights_go_up_with_no_host_function_and_down_with_few)
{
    const size_t count = 60;

    fixture_kernels();

    uint8_t *pages = register_apart(count, TENSOR);
    CUdeviceptr device = fixture_device_memory(count * TENSOR);
    CUstream stream = fixture_stream();

    long long before = counter("staged_copies") + counter("promotions");
    pattern_fill(pages, count * TENSOR, 1);
    for (size_t at = 0; at < count * TENSOR; at += TENSOR)
        EXPECT_OK(cu.MemcpyHtoDAsync(device + at, pages + at, TENSOR, stream));
    EXPECT_EQ(counter("staged_copies") + counter("promotions"), before);
    expect_uploaded(device, count * TENSOR, 1);

    EXPECT_OK(kernel_launch(fixture_kernels()->fill_u32, stream, device, count * TENSOR / 4, 5, 1));
    EXPECT_OK(cu.StreamSynchronize(stream));
    work_delay(stream);
    for (size_t at = 0; at < count * TENSOR; at += TENSOR)
        EXPECT_OK(cu.MemcpyDtoHAsync(pages + at, device + at, TENSOR, stream));
    EXPECT_OK(cu.StreamSynchronize(stream));
    EXPECT_EQ(ramp_errors(pages, count * TENSOR, 5), 0);
    /* On a machine that stalls, a few more are staged or promoted. */
    EXPECT_LE(counter("staged_copies") + counter("promotions") - before, count / 2);
}

static uint32_t *hold_through_event(CUstream stream)
{
    CUstream other = fixture_stream();
    uint32_t *hold = stream_hold(other);
    CUevent event = NULL;

    EXPECT_OK(cu.EventCreate(&event, CU_EVENT_DISABLE_TIMING));
    EXPECT_OK(cu.EventRecord(event, other));
    EXPECT_OK(cu.StreamWaitEvent(stream, event, 0));
    EXPECT_OK(cu.EventDestroy(event));
    return hold;
}

static uint32_t *hold_through_legacy_stream(CUstream unused)
{
    (void)unused;
    return stream_hold(CU_STREAM_LEGACY);
}

TEST_ALONE(an_upload_behind_another_still_waits_for_what_came_between)
{
    uint32_t *(*const holds[])(CUstream) = {stream_hold, hold_through_event,
                                            hold_through_legacy_stream};

    fixture_context();

    uint8_t *pages = register_apart(1, TENSOR);
    CUdeviceptr device = fixture_device_memory(TENSOR);
    for (uint32_t i = 0; i < COUNT_OF(holds); i++) {
        CUstream stream = i < 2 ? fixture_stream() : CU_STREAM_PER_THREAD;
        EXPECT_OK(cu.MemcpyHtoDAsync(device, pages, TENSOR, stream));

        uint32_t *hold = holds[i](stream);
        EXPECT_OK(cu.MemcpyHtoDAsync(device, pages, TENSOR, stream));
        pattern_fill(pages, TENSOR, i + 1);
        word_store(hold, 1);
        expect_uploaded(device, TENSOR, i + 1);
    }
}

/* Driver calls for staged copies on 40 new streams, which then stay busy too. */
static long long cost_of_copies(const uint8_t *pages, uint32_t *hold)
{
    long long calls = 0;

    for (int i = 0; i < 40; i++) {
        CUstream stream = fixture_stream();
        CUdeviceptr device = fixture_device_memory(KIB);
        stream_hold_on(stream, hold);
        calls -= sim_count("*");
        EXPECT_OK(cu.MemcpyHtoDAsync(device, pages, KIB, stream));
        calls += sim_count("*");
    }
    return calls;
}

TEST_ALONE(a_copy_costs_the_same_beside_400_busy_streams_as_beside_40)
{
    fixture_context();
    sim_require();

    uint8_t *pages = register_apart(1, KIB);
    uint32_t *hold = stream_hold(fixture_stream());
    long long costs[11], before = counter("staged_copies");
    for (size_t i = 0; i < COUNT_OF(costs); i++)
        costs[i] = cost_of_copies(pages, hold);
    EXPECT_EQ(counter("staged_copies") - before, 40 * COUNT_OF(costs));
    EXPECT_LE(costs[10], costs[1] + costs[1] / 4);
}
