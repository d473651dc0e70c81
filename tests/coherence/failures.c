/*
 * Fails each driver call, system call and allocation of one story in turn. Each turn has a new
 * process, so that the probes which the shim makes only once are failed too. The data must be
 * intact throughout, a call that reports the failure must work when repeated, and the process
 * must end up holding no more than one in which nothing failed.
 */
#include "process.h"
#include "saboteur.h"
#include "work.h"

#include <stdio.h>
#include <string.h>

enum {
    MAPPED,
    COPIED,
    SMALL,
    BUFFERS
};

struct holdings {
    long long descriptors, shared_vmas, mapped_bytes, allocations;
    long long pinned_blocks, events, streams, registrations;
};

/* In memory that the sweep shares with each turn's process. */
struct turn {
    bool of_driver;
    int kind_or_code;
    long nth;
    bool failed;
    char victim[32];
    struct holdings left;
};

static struct {
    struct buffer buffers[BUFFERS];
    uint32_t values[BUFFERS]; /* each holds the ramp from here */
    CUcontext context;
    struct kernels kernels;
    CUstream stream;
    CUdeviceptr store;
    bool may_fail;
} story;

static void expect_intact(void *unused)
{
    (void)unused;
    for (int i = 0; i < BUFFERS; i++)
        EXPECT_EQ(ramp_errors(story.buffers[i].host, story.buffers[i].size, story.values[i]), 0);
}

/* Only one call is failed in a turn, so only one may report it. */
static bool must_repeat(CUresult result, const char *call)
{
    if (result == CUDA_SUCCESS)
        return false;
    if (!story.may_fail || !(sim_failed() || saboteur_victim()))
        FAIL("%s gave %d for no reason", call, result);
    story.may_fail = false;
    return true;
}

#define TRY(call) (must_repeat(call, #call) ? EXPECT_OK(call) : (void)0)

static void register_all(void)
{
    for (int i = 0; i < BUFFERS; i++) {
        struct buffer *buffer = &story.buffers[i];
        story.values[i] = work_next_value();
        ramp_fill(buffer->host, buffer->size, story.values[i]);
        TRY(cu.MemHostRegister(buffer->host, buffer->size,
                               i == COPIED ? 0 : CU_MEMHOSTREGISTER_DEVICEMAP));
        EXPECT_EQ(ramp_errors(buffer->host, buffer->size, story.values[i]), 0);
    }
}

static void refill(void *unused)
{
    (void)unused;
    ramp_fill(story.buffers[COPIED].host, story.buffers[COPIED].size, story.values[COPIED]);
}

static void copy_through_the_device(void)
{
    struct buffer *from = &story.buffers[COPIED], *to = &story.buffers[MAPPED];
    story.values[MAPPED] = story.values[COPIED] = work_next_value();
    TRY(kernel_launch(story.kernels.count_u32, story.stream, story.store, 1, 2, MILLISECOND / 4));
    TRY(cu.LaunchHostFunc(story.stream, refill, NULL));
    TRY(cu.MemcpyHtoDAsync(story.store, from->host, from->size, story.stream));
    TRY(cu.MemcpyDtoHAsync(to->host, story.store, to->size, story.stream));
    TRY(cu.StreamSynchronize(story.stream));
    expect_intact(NULL);
}

static void run_kernels(void)
{
    for (int i = 0; i < BUFFERS; i++) {
        struct buffer *b = &story.buffers[i];
        TRY(cu.MemHostGetDevicePointer(&b->device, b->host, 0));
    }
    expect_intact(NULL);
    for (int i = 0; i < BUFFERS; i++) {
        struct buffer *b = &story.buffers[i];
        story.values[i]++;
        TRY(kernel_launch(story.kernels.add_u32, story.stream, b->device, b->device, b->size / 4,
                          1));
    }
    TRY(cu.StreamSynchronize(story.stream));
    expect_intact(NULL);
}

static void check_and_scribble(void *unused)
{
    expect_intact(unused);
    for (int i = 0; i < BUFFERS; i++)
        memset(story.buffers[i].host, 0, story.buffers[i].size);
}

static void unregister_all(void)
{
    for (int i = 0; i < BUFFERS; i++) {
        TRY(cu.MemHostUnregister(story.buffers[i].host));
        expect_intact(NULL);
        buffer_expect_margins(&story.buffers[i]);
    }
}

static void tell_story(void)
{
    register_all();
    copy_through_the_device();
    run_kernels();
    EXPECT_OK(child_finish(child_start(check_and_scribble, NULL)));
    unregister_all();
}

static void count_if_shared(const struct vma *vma, void *count)
{
    *(long long *)count += vma->access[3] == 's';
}

/*
 * How much the shim keeps for reuse depends on timing, but it gives all that back just before the
 * context ends. So what is left for the driver to clear away has leaked.
 */
static struct holdings end_context(void)
{
    EXPECT_OK(cu.StreamDestroy(story.stream));
    struct holdings left = {
        .registrations = sim_count("registrations"),
        .pinned_blocks = sim_count("pinned_blocks") + sim_count("cuMemFreeHost"),
        .events = sim_count("events") + sim_count("cuEventDestroy"),
        .streams = sim_count("streams") + sim_count("cuStreamDestroy"),
    };
    EXPECT_OK(cu.CtxDestroy(story.context));
    left.pinned_blocks -= sim_count("cuMemFreeHost");
    left.events -= sim_count("cuEventDestroy");
    left.streams -= sim_count("cuStreamDestroy");

    for (int i = 0; i < BUFFERS; i++)
        saboteur_forget(story.buffers[i].pages, story.buffers[i].pages_size);
    left.mapped_bytes = (long long)saboteur_mapped_bytes();
    left.allocations = saboteur_live_allocations();
    left.descriptors = (long long)open_descriptors();
    for_each_vma(count_if_shared, &left.shared_vmas);
    return left;
}

static void arm(const struct turn *turn, long nth)
{
    story.may_fail = nth != 0;
    if (turn->of_driver)
        sim_fail("*", nth, turn->kind_or_code);
    else
        saboteur_arm((enum sabotage)turn->kind_or_code, nth);
}

static void take_turn(void *argument)
{
    struct turn *turn = argument;
    EXPECT_OK(cu.Init(0));
    /* The figures for `status` are mapped at the first such call, and last as long as the process.
     */
    EXPECT_NE(cu.MemHostRegister(NULL, 0, 0), CUDA_SUCCESS);
    saboteur_install();
    EXPECT_OK(cu.CtxCreate(&story.context, CU_CTX_MAP_HOST, 0));
    EXPECT_OK(kernels_load(&story.kernels));
    EXPECT_OK(cu.StreamCreate(&story.stream, CU_STREAM_NON_BLOCKING));
    EXPECT_OK(cu.MemAlloc(&story.store, story.buffers[COPIED].size));

    arm(turn, turn->nth);
    tell_story();
    turn->failed = sim_failed() || saboteur_victim();
    snprintf(turn->victim, sizeof turn->victim, "%s", saboteur_victim() ?: "a driver call");
    arm(turn, 0);

    tell_story();
    turn->left = end_context();
    expect_intact(NULL);
    for (int i = 0; i < BUFFERS; i++)
        expect_ordinary(story.buffers[i].pages, story.buffers[i].pages_size, "rw-p");
}

static void expect_no_more(const struct holdings *held, const struct holdings *usual)
{
    EXPECT_EQ(held->pinned_blocks, 0);
    EXPECT_EQ(held->events, 0);
    EXPECT_EQ(held->streams, 0);
    EXPECT_EQ(held->registrations, 0);
    EXPECT_EQ(held->mapped_bytes, 0);
    EXPECT_LE(held->descriptors, usual->descriptors);
    EXPECT_LE(held->shared_vmas, usual->shared_vmas);
    EXPECT_LE(held->allocations, usual->allocations);
}

static struct turn *prepare(void)
{
    if (!client_load() || !shim_is_loaded())
        test_skip("needs the shim and a driver");
    sim_require();
    story.buffers[MAPPED] = buffer_create(SHAPE_RAGGED);
    story.buffers[COPIED] = buffer_create(SHAPE_RAGGED);
    /* Just enough to be chunked and aliased, since there are hundreds of turns. */
    story.buffers[MAPPED].size = story.buffers[COPIED].size = 128 * KIB + page_size();
    story.buffers[SMALL] = buffer_create(SHAPE_SMALL);
    return (struct turn *)pages_map_shared(page_size());
}

static void sweep(bool of_driver, int kind_or_code)
{
    struct turn *turn = prepare(), usual;
    long nth = 0;
    do {
        *turn = (struct turn){.of_driver = of_driver, .kind_or_code = kind_or_code, .nth = nth};
        test_deadline(60);
        test_note("failing call %ld", nth);
        EXPECT_OK(child_finish(child_start(take_turn, turn)));
        if (nth == 0)
            usual = *turn;
        test_note("failing call %ld, %s", nth, turn->victim);
        expect_no_more(&turn->left, &usual.left);
    } while (nth++ == 0 || turn->failed);

    printf("# failed each of %ld calls\n", nth - 2);
    if (nth == 2)
        FAIL("the shim made no such call, so nothing was tested");
}

TEST(each_driver_call_fails)
{
    sweep(true, CUDA_ERROR_OUT_OF_MEMORY);
}

TEST(each_allocation_fails)
{
    sweep(false, SABOTAGE_ALLOCATIONS);
}

TEST(each_mapping_call_fails)
{
    sweep(false, SABOTAGE_MAPPINGS);
}

TEST(each_other_system_call_fails)
{
    sweep(false, SABOTAGE_OTHER_CALLS);
}

TEST(each_move_fails_as_on_an_old_kernel)
{
    sweep(false, SABOTAGE_OLD_MREMAP);
}
