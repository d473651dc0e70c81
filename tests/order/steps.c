/* The shim's own code at its turn in a stream, as staged copies need it. */
#include "../coherence/imports.h"
#include "scene.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define PIECE (4 * KIB)

struct relay {
    uint8_t *from, *to;
    CUdeviceptr device;
    size_t pieces;
};

static struct relay relay_register(size_t pieces)
{
    fixture_kernels();

    struct relay relay = {pages_map(pieces * PIECE), pages_map(pieces * PIECE),
                          fixture_device_memory(PIECE), pieces};
    fixture_register(relay.from, pieces * PIECE, CU_MEMHOSTREGISTER_PORTABLE);
    fixture_register(relay.to, pieces * PIECE, CU_MEMHOSTREGISTER_PORTABLE);
    return relay;
}

/* Every piece goes through the same bytes of the device, so a step out of turn shows. */
static void relay_queue(const struct relay *relay, CUstream stream)
{
    for (size_t at = 0; at < relay->pieces * PIECE; at += PIECE) {
        EXPECT_OK(cu.MemcpyHtoDAsync(relay->device, relay->from + at, PIECE, stream));
        EXPECT_OK(cu.MemcpyDtoHAsync(relay->to + at, relay->device, PIECE, stream));
    }
}

/* No sanitizer sees that a word which the GPU writes orders its copies. */
__attribute__((no_sanitize_thread)) static size_t relay_differences(const struct relay *relay)
{
    size_t count = 0;

    for (size_t i = 0; i < relay->pieces * PIECE; i++)
        count += relay->to[i] != relay->from[i];
    return count;
}

/* The source is written after the copies are queued, and the result read with no CUDA call. */
static void expect_relayed(const struct relay *relay, CUstream stream, uint32_t seed)
{
    uint32_t *arrived = work_pinned_word();
    uint32_t *hold = stream_hold(stream);
    pthread_t releaser = thread_start(release_at_last, hold);

    relay_queue(relay, stream);
    EXPECT_OK(cu.StreamWriteValue32(stream, (uintptr_t)arrived, 1, 0));
    pattern_fill(relay->from, relay->pieces * PIECE, seed);
    EXPECT_EQ(cu.StreamQuery(stream), CUDA_ERROR_NOT_READY);
    expect_still_held(hold, releaser);
    EXPECT(word_await(arrived, 1));
    EXPECT_EQ(relay_differences(relay), 0);
    EXPECT_OK(cu.StreamSynchronize(stream));
}

TEST(hundreds_of_copies_wait_in_a_stream_that_waits_for_their_thread)
{
    struct relay relay = relay_register(200);
    CUstream stream = fixture_stream();

    for (uint32_t seed = 1; seed <= 2; seed++)
        expect_relayed(&relay, stream, seed);
}

TEST(a_copy_keeps_its_turn_after_a_pause_of_any_length)
{
    struct relay relay = relay_register(8);
    CUstream streams[] = {fixture_stream(), CU_STREAM_LEGACY, CU_STREAM_PER_THREAD};

    for (uint32_t i = 0; i < 12; i++) {
        sleep_ns(i * MILLISECOND);
        expect_relayed(&relay, streams[i % COUNT_OF(streams)], i + 1);
    }
}

TEST_ALONE(a_step_outlasts_the_refusal_of_the_call_that_it_served)
{
    CUcontext other = NULL;
    CUevent foreign = NULL;

    frame_register(FRAME, MAPPED);

    CUstream stream = fixture_stream();
    EXPECT_OK(cu.CtxCreate(&other, CU_CTX_MAP_HOST, 0));
    EXPECT_OK(cu.EventCreate(&foreign, CU_EVENT_DISABLE_TIMING | CU_EVENT_INTERPROCESS));
    EXPECT_OK(cu.CtxPopCurrent(&other));
    for (int i = 0; i < 20; i++) {
        EXPECT_EQ(cu.EventRecord(foreign, stream), CUDA_ERROR_INVALID_HANDLE);
        for (uint64_t end = now_ns() + PATIENCE / 4; cu.StreamQuery(stream) && now_ns() < end;)
            sleep_ns(MILLISECOND);
        EXPECT_OK(cu.StreamQuery(stream));
    }
}

TEST_ALONE(a_download_behind_a_finished_kernel_needs_no_pinned_memory)
{
    struct relay relay = relay_register(1);

    if (!shim_is_loaded())
        return;
    EXPECT_OK(kernel_launch(fixture_kernels()->fill_u32, NULL, relay.device, PIECE / 4, 5, 1));
    sleep_ns(100 * MILLISECOND);

    long long before = sim_count("cuMemHostAlloc");
    EXPECT_OK(cu.MemcpyDtoHAsync(relay.to, relay.device, PIECE, NULL));
    EXPECT_EQ(sim_count("cuMemHostAlloc"), before);
    EXPECT_OK(cu.StreamSynchronize(NULL));
    EXPECT_EQ(ramp_errors(relay.to, PIECE, 5), 0);
}

static void *relay_on_legacy_stream(void *relay)
{
    fixture_context();
    for (int i = 0; i < 20; i++)
        relay_queue(relay, CU_STREAM_LEGACY);
    return NULL;
}

TEST(threads_may_share_a_stream)
{
    struct relay relays[4];
    pthread_t threads[COUNT_OF(relays)];

    for (uint32_t i = 0; i < COUNT_OF(relays); i++) {
        relays[i] = relay_register(8);
        pattern_fill(relays[i].from, 8 * PIECE, i + 1);
    }
    work_delay(CU_STREAM_LEGACY);
    for (size_t i = 0; i < COUNT_OF(relays); i++)
        threads[i] = thread_start(relay_on_legacy_stream, &relays[i]);
    for (size_t i = 0; i < COUNT_OF(relays); i++)
        pthread_join(threads[i], NULL);
    EXPECT_OK(cu.CtxSynchronize());
    for (uint32_t i = 0; i < COUNT_OF(relays); i++)
        EXPECT_PATTERN(relays[i].to, 8 * PIECE, i + 1);
}

/* The copies are of another context's ranges, so nothing but their stream ties them to this one. */
static CUcontext queue_in_new_context(struct relay *relay, uint32_t *hold, bool faults)
{
    struct kernels kernels;
    CUcontext context = NULL;

    EXPECT_OK(cu.CtxCreate(&context, CU_CTX_MAP_HOST, 0));
    EXPECT_OK(kernels_load(&kernels));
    EXPECT_OK(cu.MemAlloc(&relay->device, PIECE));
    stream_hold_on(CU_STREAM_LEGACY, hold);
    if (faults)
        EXPECT_OK(kernel_launch(kernels.fill_u32, CU_STREAM_LEGACY, 8, 1, 0, 0));
    relay_queue(relay, CU_STREAM_LEGACY);
    return context;
}

TEST_ALONE(copies_behind_a_fault_end_with_their_context)
{
    struct relay relay = relay_register(8), lost = relay;
    uint32_t *hold = work_pinned_word();

    /* A real fault ends every context of the process. */
    sim_require();
    CUcontext context = queue_in_new_context(&lost, hold, true);
    word_store(hold, 1);
    EXPECT_NE(cu.CtxSynchronize(), CUDA_SUCCESS);
    EXPECT_OK(cu.CtxDestroy(context));
    expect_relayed(&relay, fixture_stream(), 1);
}

TEST_ALONE(a_copy_goes_on_while_another_context_waits_to_end)
{
    struct relay relay = relay_register(8), last = relay_register(8);
    CUstream stream = fixture_stream();
    uint32_t *hold = work_pinned_word();
    CUcontext popped;

    /* A real driver may hold up the copies itself. */
    sim_require();
    pattern_fill(last.from, 8 * PIECE, 2);
    CUcontext context = queue_in_new_context(&last, hold, false);
    EXPECT_OK(cu.CtxPopCurrent(&popped));
    pthread_t destroyer = thread_start(run_destroy, context);
    sleep_ns(50 * MILLISECOND);

    pthread_t releaser = thread_start(release_at_last, hold);
    pattern_fill(relay.from, 8 * PIECE, 1);
    relay_queue(&relay, stream);
    EXPECT_OK(cu.StreamSynchronize(stream));
    expect_still_held(hold, releaser);
    pthread_join(destroyer, NULL);
    EXPECT_PATTERN(relay.to, 8 * PIECE, 1);
    EXPECT_PATTERN(last.to, 8 * PIECE, 2);
}

static void *(*allocate)(size_t size);
static __thread long allocations;

static void *allocate_and_count(size_t size)
{
    allocations++;
    return allocate(size);
}

static void (*release)(void *block);
static atomic_long releases;

static void release_and_count(void *block)
{
    releases += block != NULL;
    release(block);
}

TEST_ALONE(a_host_function_frees_its_data_once_called_or_refused)
{
    if (!shim_is_loaded())
        return;
    allocate = import_redirect("malloc", allocate_and_count);
    release = import_redirect("free", release_and_count);

    struct relay relay = relay_register(2);
    CUstream stream = fixture_stream();
    expect_relayed(&relay, stream, 1);

    uint32_t *hold = stream_hold(stream);
    allocations = 0;
    releases = 0;
    relay_queue(&relay, stream);
    sim_fail("cuStreamAddCallback", 1, CUDA_ERROR_OUT_OF_MEMORY);
    EXPECT_NE(cu.MemcpyHtoDAsync(relay.device, relay.from, PIECE, stream), CUDA_SUCCESS);
    EXPECT_OK(cu.LaunchHostFunc(stream, do_nothing, NULL));
    sim_fail("cuLaunchHostFunc", 1, CUDA_ERROR_OUT_OF_MEMORY);
    EXPECT_NE(cu.LaunchHostFunc(stream, do_nothing, NULL), CUDA_SUCCESS);
    word_store(hold, 1);
    EXPECT_OK(cu.StreamSynchronize(stream));
    EXPECT_GE(allocations, 7);
    EXPECT_EQ(releases, allocations);
}

static void wait_and_end(void)
{
    _exit(cu.StreamSynchronize(CU_STREAM_LEGACY) != CUDA_SUCCESS);
}

static void exit_with_copies_waiting(void *waits)
{
    struct relay relay = relay_register(8);

    if (*(bool *)waits)
        atexit(wait_and_end);
    EXPECT_OK(kernel_launch(fixture_kernels()->count_u32, CU_STREAM_LEGACY, relay.device, 1, 2,
                            25 * MILLISECOND));
    relay_queue(&relay, CU_STREAM_LEGACY);
    exit_by_signal_after(5000);
    cu.StreamSynchronize(CU_STREAM_LEGACY);
    for (;;)
        pause();
}

TEST_ALONE(an_exit_with_copies_waiting_ends_well)
{
    require_prompt_signals();
    for (int i = 0; i < 4; i++)
        EXPECT_EQ(child_finish(child_start(exit_with_copies_waiting, &(bool){i % 2})), 0);
}
