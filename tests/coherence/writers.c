/* Threads and signal handlers that write while pages are being swapped lose nothing. */
#include "work.h"
#include "writer.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check_writer(struct buffer *buffer)
{
    struct writer *writer = writer_start(buffer, WRITER_PLAIN);
    register_repeatedly(buffer);
    writer_finish(writer);
}

TEST(a_writer_loses_nothing)
{
    for_each_shape(SHAPES_ALL, check_writer);
}

TEST(a_writer_loses_nothing_in_a_range_of_many_slices)
{
    fixture_context();
    struct buffer buffer = {.pages = pages_map(5 * MIB), .pages_size = 5 * MIB};
    buffer.host = buffer.pages + 1000;
    buffer.size = buffer.pages_size - 2000;
    struct writer *writer = writer_start(&buffer, WRITER_PLAIN);
    buffer_register(&buffer, CU_MEMHOSTREGISTER_DEVICEMAP);
    buffer_unregister(&buffer);
    writer_finish(writer);
}

/* The writer dies only if it runs in the instant of a swap, so look for the swap itself too. */
static void expect_no_swap(struct buffer *buffer)
{
    buffer_register(buffer, CU_MEMHOSTREGISTER_DEVICEMAP);
    EXPECT_TEXT(vma_at(buffer->host + buffer->size / 2).access, "rw-p");
    buffer_unregister(buffer);
}

static void check_blocked_writer(struct buffer *buffer)
{
    struct writer *writer = writer_start(buffer, WRITER_BLOCKS_SIGNALS);
    expect_no_swap(buffer);
    register_repeatedly(buffer);
    writer_finish(writer);
    expect_ordinary(buffer->pages, buffer->pages_size, "rw-p");
}

TEST(a_writer_with_its_signals_blocked_loses_nothing)
{
    for_each_shape(SHAPES_PRIVATE, check_blocked_writer);
}

/* The shim may unblock SIGSEGV during this thread's calls, which must not make it look safe. */
TEST(a_writer_that_launches_with_its_signals_blocked_loses_nothing)
{
    fixture_kernels();
    struct buffer mirrored = {.host = pages_map_shared(2 * MIB), .size = 2 * MIB};
    struct buffer buffer = buffer_create(SHAPE_RAGGED);
    buffer_register(&mirrored, CU_MEMHOSTREGISTER_DEVICEMAP);
    struct writer *writer = writer_start(&buffer, WRITER_BLOCKS_SIGNALS | WRITER_LAUNCHES);
    for (int round = 0; round < 60; round++)
        expect_no_swap(&buffer);
    writer_finish(writer);
}

static void scribble(void *buffer)
{
    pattern_fill(((struct buffer *)buffer)->pages, ((struct buffer *)buffer)->pages_size, 1);
}

/* The pages cannot be swapped back under this writer, so they wait for a later call. */
static void check_late_blocked_writer(struct buffer *buffer)
{
    struct buffer other = buffer_create(SHAPE_RAGGED);
    buffer_register(buffer, CU_MEMHOSTREGISTER_DEVICEMAP);
    struct writer *writer = writer_start(buffer, WRITER_BLOCKS_SIGNALS);
    buffer_unregister(buffer);

    buffer_register(&other, CU_MEMHOSTREGISTER_DEVICEMAP);
    buffer_fill_by_gpu(&other, 2);
    EXPECT_OK(child_finish(child_start(scribble, buffer)));
    register_repeatedly(buffer);
    writer_finish(writer);

    buffer_unregister(&other);
    EXPECT_PATTERN(other.host, other.size, 2);
    expect_ordinary(buffer->pages, buffer->pages_size, "rw-p");
}

TEST(a_writer_that_blocks_its_signals_after_registration_loses_nothing)
{
    for_each_shape(SHAPE_ALIGNED | SHAPE_RAGGED, check_late_blocked_writer);
}

static long reads_by_this_thread(void)
{
    char line[64];
    long reads = -1;
    FILE *file = fopen("/proc/thread-self/io", "r");
    if (!file)
        test_skip("this kernel does not count reads");
    while (fgets(line, sizeof line, file))
        if (!strncmp(line, "syscr:", strlen("syscr:")))
            reads = strtol(line + strlen("syscr:"), NULL, 10);
    fclose(file);
    return reads;
}

TEST(swaps_that_were_put_off_do_not_slow_each_later_call)
{
    uint8_t *ranges[48];
    long reads[COUNT_OF(ranges)];
    size_t size = 128 * KIB;
    fixture_context();
    struct buffer other = buffer_create(SHAPE_SMALL);
    for (size_t i = 0; i < COUNT_OF(ranges); i++)
        fixture_register(ranges[i] = pages_map(size), size, CU_MEMHOSTREGISTER_DEVICEMAP);

    struct writer *writer = writer_start(&other, WRITER_BLOCKS_SIGNALS);
    for (size_t i = 0; i < COUNT_OF(ranges); i++) {
        long before = reads_by_this_thread();
        EXPECT_OK(cu.MemHostUnregister(ranges[i]));
        reads[i] = reads_by_this_thread() - before;
    }
    writer_finish(writer);
    EXPECT_LE(reads[COUNT_OF(ranges) - 1], 4 * reads[0]);

    buffer_register(&other, 0);
    for (size_t i = 0; i < COUNT_OF(ranges); i++)
        expect_ordinary(ranges[i], size, "rw-p");
}

static void *register_with_signals_blocked(void *buffer)
{
    block_all_signals(true);
    fixture_context();
    register_repeatedly(buffer);
    return NULL;
}

static void check_blocked_caller(struct buffer *buffer)
{
    struct writer *writer = writer_start(buffer, WRITER_PLAIN);
    pthread_join(thread_start(register_with_signals_blocked, buffer), NULL);
    writer_finish(writer);
}

TEST(a_writer_loses_nothing_to_a_caller_with_its_signals_blocked)
{
    for_each_shape(SHAPE_RAGGED, check_blocked_caller);
}

static struct {
    struct writer *writer;
    pthread_t target, sender;
    uint32_t stop;
} interruptions;

static void write_in_handler(int number)
{
    (void)number;
    writer_pass(interruptions.writer);
}

static void *interrupt(void *unused)
{
    while (!word_load(&interruptions.stop)) {
        pthread_kill(interruptions.target, SIGUSR1);
        sleep_ns(MILLISECOND / 5);
    }
    return unused;
}

static void interruptions_stop(void *unused)
{
    (void)unused;
    if (word_load(&interruptions.stop))
        return;
    word_store(&interruptions.stop, true);
    pthread_join(interruptions.sender, NULL);
    signal(SIGUSR1, SIG_IGN);
}

TEST(a_signal_handler_on_the_registering_thread_loses_nothing)
{
    struct sigaction action = {.sa_handler = write_in_handler, .sa_flags = SA_RESTART};
    sigfillset(&action.sa_mask);
    fixture_context();
    struct buffer buffer = buffer_create(SHAPE_RAGGED);
    interruptions.writer = writer_create(&buffer);
    interruptions.target = pthread_self();
    EXPECT_OK(sigaction(SIGUSR1, &action, NULL));
    interruptions.sender = thread_start(interrupt, NULL);
    test_defer(interruptions_stop, NULL);

    do
        register_repeatedly(&buffer);
    while (word_load(&interruptions.writer->passes) < 20);
    interruptions_stop(NULL);
    writer_finish(interruptions.writer);
}
