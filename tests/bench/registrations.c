/* The operations that register and unregister, alone and beside other threads. */
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

#include "cli/clock.h"
#include "subject.h"

enum {
    IDLE_THREADS = 200,
    /* In words. A prime, so that the writer visits every part of the range. */
    WRITER_HOP = 1000003,
};

static void register_and_unregister(const struct subject *subject, long count, unsigned flags)
{
    for (long i = 0; i < count; i++) {
        REQUIRE_CU(MemHostRegister, subject->buffer.words, subject->buffer.size, flags);
        REQUIRE_CU(MemHostUnregister, subject->buffer.words);
    }
}

static double time_registrations(struct subject *subject, long count, unsigned flags)
{
    double start = clock_seconds();

    register_and_unregister(subject, count, flags);

    double total = clock_seconds() - start;
    require_pattern(&subject->buffer, subject->seed, "after unregistering");
    return total / (double)count;
}

static double time_register(struct subject *subject, long count)
{
    return time_registrations(subject, count, 0);
}

static double time_map(struct subject *subject, long count)
{
    return time_registrations(subject, count, CU_MEMHOSTREGISTER_DEVICEMAP);
}

/* Off the clock, another range takes each block that the shim would have used again. */
static double time_first_map(struct subject *subject, long count)
{
    double total = 0;

    for (long i = 0; i < count; i++) {
        total += time_map(subject, 1);
        subject_keep_another(subject);
    }
    return total / (double)count;
}

/* What mapping takes at the least: a block, a copy in, and a copy back to fresh pages. */
static double time_block_once(struct subject *subject, bool with_free)
{
    struct buffer *buffer = &subject->buffer;
    void *block = NULL;
    double total = -clock_seconds();

    REQUIRE_CU(MemHostAlloc, &block, buffer->size, CU_MEMHOSTALLOC_DEVICEMAP);
    memcpy(block, buffer->words, buffer->size);
    total += clock_seconds();

    madvise(buffer->pages, buffer->pages_size, MADV_DONTNEED);

    double start = clock_seconds();
    memcpy(buffer->words, block, buffer->size);
    double copied = clock_seconds();
    REQUIRE_CU(MemFreeHost, block);
    total += (with_free ? clock_seconds() : copied) - start;
    require_pattern(buffer, subject->seed, "after copying back");
    return total;
}

static double time_blocks(struct subject *subject, long count, bool with_free)
{
    double total = 0;

    for (long i = 0; i < count; i++)
        total += time_block_once(subject, with_free);
    return total / (double)count;
}

static double time_block(struct subject *subject, long count)
{
    return time_blocks(subject, count, true);
}

static double time_block_before_free(struct subject *subject, long count)
{
    return time_blocks(subject, count, false);
}

static pthread_t start_thread(void *(*body)(void *), void *argument)
{
    pthread_t thread;

    if (pthread_create(&thread, NULL, body, argument) != 0)
        give_up("cannot start a thread");
    return thread;
}

static void *idle(void *barrier)
{
    pthread_barrier_wait(barrier);
    pthread_barrier_wait(barrier);
    return NULL;
}

static double time_map_beside_idle_threads(struct subject *subject, long count)
{
    pthread_t threads[IDLE_THREADS];
    pthread_barrier_t barrier;

    pthread_barrier_init(&barrier, NULL, IDLE_THREADS + 1);
    for (size_t i = 0; i < IDLE_THREADS; i++)
        threads[i] = start_thread(idle, &barrier);
    pthread_barrier_wait(&barrier);

    double seconds = time_map(subject, count);
    pthread_barrier_wait(&barrier);
    for (size_t i = 0; i < IDLE_THREADS; i++)
        pthread_join(threads[i], NULL);
    pthread_barrier_destroy(&barrier);
    return seconds;
}

struct writer {
    const struct buffer *buffer;
    atomic_bool running, done;
    double longest_pause;
};

/* It changes a word and changes it back, so a lost write spoils the pattern. */
static void *write_all_over(void *argument)
{
    struct writer *writer = argument;
    volatile uint32_t *words = writer->buffer->words;
    double before = clock_seconds();

    writer->running = true;
    for (size_t i = 0; !writer->done; i = (i + WRITER_HOP) % buffer_count(writer->buffer)) {
        words[i]++;
        double now = clock_seconds();
        words[i]--;
        if (now - before > writer->longest_pause)
            writer->longest_pause = now - before;
        before = now;
    }
    return NULL;
}

/* The longest that a thread which writes the range stands still, over all repetitions. */
static double longest_pause(struct subject *subject, long count)
{
    struct writer writer = {.buffer = &subject->buffer};
    pthread_t thread = start_thread(write_all_over, &writer);

    while (!writer.running)
        sched_yield();
    register_and_unregister(subject, count, CU_MEMHOSTREGISTER_DEVICEMAP);
    writer.done = true;
    pthread_join(thread, NULL);
    require_pattern(&subject->buffer, subject->seed, "beside a writing thread");
    return writer.longest_pause;
}

const struct operation registration_operations[] = {
    {"register", time_register},
    {"map", time_map},
    {"first-map", time_first_map},
    {"block", time_block},
    {"block-before-free", time_block_before_free},
    {"map-beside-idle-threads", time_map_beside_idle_threads},
    {"pause", longest_pause},
    {NULL, NULL},
};
