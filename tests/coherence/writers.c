/* Threads and signal handlers that write while pages are being swapped lose nothing. */
#include "work.h"
#include "writer.h"

#include <signal.h>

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

static void check_blocked_writer(struct buffer *buffer)
{
    struct writer *writer = writer_start(buffer, WRITER_BLOCKS_SIGNALS);
    register_repeatedly(buffer);
    writer_finish(writer);
    expect_ordinary(buffer->pages, buffer->pages_size, "rw-p");
}

TEST(a_writer_with_its_signals_blocked_loses_nothing)
{
    for_each_shape(SHAPES_PRIVATE, check_blocked_writer);
}

TEST(a_writer_that_launches_with_its_signals_blocked_loses_nothing)
{
    fixture_kernels();
    struct buffer mirrored = {.host = pages_map_shared(2 * MIB), .size = 2 * MIB};
    struct buffer buffer = buffer_create(SHAPE_RAGGED);
    buffer_register(&mirrored, CU_MEMHOSTREGISTER_DEVICEMAP);
    struct writer *writer = writer_start(&buffer, WRITER_BLOCKS_SIGNALS | WRITER_LAUNCHES);
    register_repeatedly(&buffer);
    writer_finish(writer);
}

static void check_late_blocked_writer(struct buffer *buffer)
{
    buffer_register(buffer, CU_MEMHOSTREGISTER_DEVICEMAP);
    struct writer *writer = writer_start(buffer, WRITER_BLOCKS_SIGNALS);
    buffer_unregister(buffer);
    writer_finish(writer);
    expect_ordinary(buffer->pages, buffer->pages_size, "rw-p");
}

TEST(a_writer_that_blocks_its_signals_after_registration_loses_nothing)
{
    for_each_shape(SHAPE_ALIGNED | SHAPE_RAGGED, check_late_blocked_writer);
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
