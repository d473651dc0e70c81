/* Input reaches the program and the GPU whenever the hold began, and reaches no other buffer. */
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "holder.h"
#include "ranges.h"

#define BLANK 0x01
#define RACES 12

static void close_holder(void *unused)
{
    (void)unused;
    holder_close();
}

static uint8_t *new_buffer(void)
{
    fixture_context();
    test_defer_first(close_holder, NULL);
    /* Aligned, it is swapped in one pause. Linux 6.1 refuses a half-swapped fixed buffer. */
    uint8_t *pages = pages_map(2 * HELD_SIZE);
    return pages + -(uintptr_t)pages % HELD_SIZE;
}

static void start_input(uint8_t *buffer)
{
    memset(buffer, BLANK, HELD_SIZE);
    holder_start(buffer);
}

static void expect_input(const uint8_t *buffer)
{
    uint8_t blank[KIB];
    size_t size = holder_finish(), missing = 0;

    memset(blank, BLANK, sizeof blank);
    EXPECT_GE(size, 64 * KIB);
    for (size_t at = 0; at + sizeof blank <= size; at += sizeof blank)
        missing += memcmp(buffer + at, blank, sizeof blank) == 0;
    EXPECT_EQ(missing, 0);
}

static void expect_new_input(uint8_t *buffer)
{
    start_input(buffer);
    expect_input(buffer);
}

static void expect_new_input_on_gpu(uint8_t *buffer)
{
    expect_new_input(buffer);
    expect_kernel_reads(buffer, HELD_SIZE);
}

/* Leaves the buffer unregistered, with pinned pages that the kernel holds and input on its way. */
static void hold_past_unregistering(uint8_t *buffer)
{
    register_aliased(buffer, HELD_SIZE);
    holder_open();
    expect_new_input_on_gpu(buffer);
    start_input(buffer);
    EXPECT_OK(cu.MemHostUnregister(buffer));
}

TEST_ALONE(a_hold_from_before_the_registration)
{
    uint8_t *buffer = new_buffer();
    holder_open();
    start_input(buffer);
    const char *log = register_logged(buffer, HELD_SIZE);
    expect_input(buffer);
    expect_kernel_reads(buffer, HELD_SIZE);
    expect_new_input_on_gpu(buffer);
    EXPECT_OK(cu.MemHostUnregister(buffer));
    expect_new_input(buffer);
    EXPECT_TEXT(log, holder_name);
    EXPECT_NO_TEXT(log, ALIASED);
}

TEST_ALONE(a_hold_from_before_the_first_device_pointer)
{
    uint8_t *buffer = new_buffer();
    fixture_register(buffer, HELD_SIZE, 0);
    holder_open();
    start_input(buffer);
    fixture_device_pointer(buffer);
    expect_input(buffer);
    expect_new_input_on_gpu(buffer);
    EXPECT_OK(cu.MemHostUnregister(buffer));
    expect_new_input(buffer);
}

TEST_ALONE(a_hold_that_lasts_past_unregistering)
{
    uint8_t *buffer = new_buffer();
    hold_past_unregistering(buffer);
    expect_input(buffer);
    expect_new_input(buffer);

    holder_close();
    pattern_fill(buffer, HELD_SIZE, 2);
    uint8_t *other = pages_map(HELD_SIZE);
    register_aliased(other, HELD_SIZE);
    EXPECT_OK(cu.MemHostUnregister(other));
    EXPECT_PATTERN(buffer, HELD_SIZE, 2);
    expect_private(buffer, HELD_SIZE);
}

TEST_ALONE(a_hold_that_lasts_past_its_context)
{
    CUcontext context;
    uint8_t *buffer = new_buffer();
    EXPECT_OK(cu.CtxCreate(&context, 0, 0));
    register_aliased(buffer, HELD_SIZE);
    holder_open();
    start_input(buffer);
    EXPECT_OK(cu.CtxDestroy(context));
    expect_input(buffer);
    expect_new_input(buffer);
}

TEST_ALONE(a_hold_is_found_with_no_free_descriptor)
{
    struct rlimit limit;
    uint8_t *buffer = new_buffer();
    register_aliased(buffer, HELD_SIZE);
    holder_open();
    start_input(buffer);
    EXPECT_OK(getrlimit(RLIMIT_NOFILE, &limit));
    EXPECT_OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, limit.rlim_max}));
    while (open("/dev/null", O_RDONLY) >= 0)
        continue;
    EXPECT_OK(cu.MemHostUnregister(buffer));
    EXPECT_OK(setrlimit(RLIMIT_NOFILE, &limit));
    expect_input(buffer);
    expect_new_input(buffer);
}

TEST_ALONE(a_hold_is_found_behind_many_descriptors)
{
    uint8_t *buffer = new_buffer();
    for (int i = 0; i < 500; i++)
        EXPECT_GE(open("/dev/null", O_RDONLY), 0);
    holder_open();
    start_input(buffer);
    EXPECT_TEXT(register_logged(buffer, HELD_SIZE), holder_name);
    expect_input(buffer);
}

TEST_ALONE(a_hold_from_after_unregistering)
{
    uint8_t *buffer = new_buffer();
    register_aliased(buffer, HELD_SIZE);
    EXPECT_OK(cu.MemHostUnregister(buffer));
    holder_open();
    expect_new_input(buffer);
    fixture_register(buffer, HELD_SIZE, CU_MEMHOSTREGISTER_DEVICEMAP);
    expect_new_input_on_gpu(buffer);
}

TEST_ALONE(a_held_buffer_is_registered_for_each_frame)
{
    uint8_t *buffer = new_buffer();
    hold_past_unregistering(buffer);
    expect_input(buffer);
    for (int frame = 0; frame < 3; frame++) {
        fixture_register(buffer, HELD_SIZE, CU_MEMHOSTREGISTER_DEVICEMAP);
        expect_new_input_on_gpu(buffer);
        expect_kernel_reaches(buffer, HELD_SIZE);
        EXPECT_OK(cu.MemHostUnregister(buffer));
        expect_new_input(buffer);
    }
}

TEST_ALONE(a_child_gets_a_copy_of_a_held_buffer)
{
    uint8_t *buffer = new_buffer();
    hold_past_unregistering(buffer);
    expect_input(buffer);
    expect_child_gets_a_copy(buffer, HELD_SIZE);
    expect_new_input(buffer);
}

struct racer {
    uint8_t *buffer;
    useconds_t delay;
};

static void *start_input_soon(void *argument)
{
    const struct racer *racer = argument;
    usleep(racer->delay);
    holder_start(racer->buffer);
    return NULL;
}

/* Odd rounds race with unregistering. The delays spread over the time that such a call takes. */
TEST_ALONE(a_hold_that_begins_during_a_call)
{
    for (unsigned round = 0; round < RACES; round++) {
        struct racer racer = {new_buffer(), 25U << (round * 2 / 3)};
        pthread_t thread;

        test_note("round %u", round);
        memset(racer.buffer, BLANK, HELD_SIZE);
        if (round % 2)
            register_aliased(racer.buffer, HELD_SIZE);
        holder_open();
        EXPECT_OK(pthread_create(&thread, NULL, start_input_soon, &racer));
        CUresult result =
            round % 2 ? cu.MemHostUnregister(racer.buffer)
                      : cu.MemHostRegister(racer.buffer, HELD_SIZE, CU_MEMHOSTREGISTER_DEVICEMAP);
        pthread_join(thread, NULL);
        EXPECT_OK(result);
        expect_input(racer.buffer);
        if (round % 2 == 0) {
            expect_kernel_reads(racer.buffer, HELD_SIZE);
            EXPECT_OK(cu.MemHostUnregister(racer.buffer));
        }
        holder_close();
    }
}

TEST_ALONE(input_to_a_freed_buffer_reaches_no_other)
{
    uint8_t *buffer = new_buffer(), *other = pages_map(HELD_SIZE);
    hold_past_unregistering(buffer);
    EXPECT_EQ(mmap(buffer, HELD_SIZE, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
              buffer);
    pattern_fill(other, HELD_SIZE, 2);
    pattern_fill(buffer, HELD_SIZE, 3);
    fixture_register(other, HELD_SIZE, CU_MEMHOSTREGISTER_DEVICEMAP);
    fixture_register(buffer, HELD_SIZE, CU_MEMHOSTREGISTER_DEVICEMAP);
    holder_finish();
    expect_kernel_reads(other, HELD_SIZE);
    expect_kernel_reads(buffer, HELD_SIZE);
    EXPECT_PATTERN(other, HELD_SIZE, 2);
    EXPECT_PATTERN(buffer, HELD_SIZE, 3);
}

TEST_ALONE(a_hold_spoils_other_buffers_only_if_its_addresses_are_unknown)
{
    uint8_t *buffer = new_buffer(), *other = pages_map(HELD_SIZE);
    holder_open();
    start_input(buffer);
    EXPECT_EQ(strstr(register_logged(other, HELD_SIZE), ALIASED) != NULL, holder_tells_addresses);
    EXPECT_OK(cu.MemHostUnregister(other));
    expect_private(other, HELD_SIZE);
    expect_input(buffer);
}
