/* The operations that register and unregister, alone and beside other threads. */
#include <stdatomic.h>

#include "cli/clock.h"
#include "subject.h"

enum {
    IDLE_THREADS = 200,
    /* In words. A prime, so that the writer visits every part of the range. */
    WRITER_HOP = 1000003,
};

/* With DEVICEMAP, a kernel writes the first word anew: the shim may put work off until then. */
static double time_registrations(struct subject *subject, long count, unsigned flags)
{
    const struct buffer *range = subject->ranges;
    double start = clock_seconds();

    for (long i = 0; i < count; i++) {
        REQUIRE_CU(MemHostRegister, range->words, range->size, flags);
        if (flags)
            gpu_store(require_device_pointer(range->words), subject->seed);
        REQUIRE_CU(MemHostUnregister, range->words);
    }
    return (clock_seconds() - start) / (double)count;
}

static double time_register(struct subject *subject, long count)
{
    return time_registrations(subject, count, 0);
}

static double time_map(struct subject *subject, long count)
{
    gpu_wake();
    return time_registrations(subject, count, CU_MEMHOSTREGISTER_DEVICEMAP);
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

/* It changes a word and changes it back, so a lost write spoils the pattern. It leaves the
 * first word to the kernel. */
static void *write_all_over(void *argument)
{
    struct writer *writer = argument;
    volatile uint32_t *words = writer->buffer->words + 1;
    double before = clock_seconds();

    writer->running = true;
    for (size_t i = 0; !writer->done; i = (i + WRITER_HOP) % (buffer_count(writer->buffer) - 1)) {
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
    struct writer writer = {.buffer = subject->ranges};
    pthread_t thread = start_thread(write_all_over, &writer);

    while (!writer.running)
        sched_yield();
    time_map(subject, count);
    writer.done = true;
    pthread_join(thread, NULL);
    subject_check(subject, "beside a writing thread");
    return writer.longest_pause;
}

const struct operation registration_operations[] = {
    {"register", time_register},
    {"map", time_map},
    {"map-beside-idle-threads", time_map_beside_idle_threads},
    {"pause", longest_pause},
    {NULL, NULL},
};
