#include "writer.h"

#include "work.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

/* Short enough to reach the margins and the range on each edge page. */
enum {
    SPACING = 508,
    REPEATS = 6
};

void writer_pass(struct writer *writer)
{
    uint32_t count = word_load(&writer->passes);
    for (size_t at = 0; at + sizeof count <= writer->size; at += SPACING) {
        writer->lost += word_load(writer->pages + at) != count;
        word_store(writer->pages + at, count + 1);
    }
    word_store(&writer->passes, count + 1);
}

static void *writer_run(void *argument)
{
    struct writer *writer = argument;
    block_all_signals(writer->habits & WRITER_BLOCKS_SIGNALS);
    while (!word_load(&writer->stop)) {
        writer_pass(writer);
        if (writer->habits & WRITER_LAUNCHES) {
            EXPECT_OK(kernel_launch(fixture_kernels()->fill_u32, writer->stream, writer->word, 1));
            EXPECT_OK(cu.StreamSynchronize(writer->stream));
        }
        if (word_load(&writer->passes) % 16 == 0)
            sched_yield();
    }
    return NULL;
}

static void writer_stop(struct writer *writer)
{
    word_store(&writer->stop, true);
    if (writer->running)
        pthread_join(writer->thread, NULL);
    writer->running = false;
}

static void writer_release(void *writer)
{
    writer_stop(writer);
    free(writer);
}

struct writer *writer_create(const struct buffer *buffer)
{
    struct writer *writer = malloc(sizeof *writer);
    if (!writer)
        abort();
    *writer = (struct writer){.pages = buffer->pages, .size = buffer->pages_size};
    memset(writer->pages, 0, writer->size);
    test_defer(writer_release, writer);
    return writer;
}

struct writer *writer_start(const struct buffer *buffer, unsigned habits)
{
    CUstream stream = fixture_stream();
    CUdeviceptr word = fixture_device_memory(sizeof(uint32_t));
    struct writer *writer = writer_create(buffer);
    writer->habits = habits;
    writer->stream = stream;
    writer->word = word;
    writer->running = true;
    writer->thread = thread_start(writer_run, writer);
    while (!word_load(&writer->passes))
        sleep_ns(MILLISECOND / 20);
    return writer;
}

void writer_finish(struct writer *writer)
{
    writer_stop(writer);
    EXPECT_GE(writer->passes, 1);
    writer_pass(writer);
    EXPECT_EQ(writer->lost, 0);
}

void register_repeatedly(struct buffer *buffer)
{
    CUdeviceptr copy = fixture_device_memory(sizeof(uint32_t));
    for (int repeat = 0; repeat < REPEATS; repeat++) {
        buffer_register(buffer, repeat % 2 ? CU_MEMHOSTREGISTER_DEVICEMAP : 0);
        buffer_get_device(buffer);
        EXPECT_OK(cu.MemsetD32Async(copy, 0, 1, NULL));
        EXPECT_OK(cu.StreamSynchronize(NULL));
        buffer_unregister(buffer);
    }
}
