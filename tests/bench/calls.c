/* The operations that time driver calls: launches, lookups and registrations. */
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "cli/clock.h"
#include "subject.h"

enum {
    MAX_THREADS = 8,
    /* A prime, so that lookups visit every range, far from the order of their addresses. */
    LOOKUP_HOP = 7919,
};

/* The kernel writes the range's first word, which the shim mirrors unless it starts a page. */
static double time_launch(struct subject *subject, long count)
{
    volatile uint32_t *word = subject->buffer.words;

    gpu_wake();
    double start = clock_seconds();
    for (long left = count - 1; left >= 0; left--) {
        uint32_t value = subject->seed + (uint32_t)left;
        gpu_store(subject->mapped, value);
        if (*word != value)
            give_up("wrong data after a launch: 0x%08x, not 0x%08x", *word, value);
    }
    return (clock_seconds() - start) / (double)count;
}

/* The host raises a flag for a running kernel, and polls for its reply with no CUDA call. */
static double time_poll(struct subject *subject, long count)
{
    const uint64_t patience_ns = 2000000000;
    size_t last = buffer_count(&subject->buffer) - 1;
    volatile uint32_t *words = subject->buffer.words;
    const uint32_t flag = words[0];
    const uint32_t reply = words[last];
    double total = 0;

    for (long i = 0; i < count; i++) {
        words[0] = ~flag;
        words[last] = ~reply;
        REQUIRE_LAUNCH(gpu.kernels.wait_u32, gpu.stream, subject->mapped, flag,
                       subject->mapped + last * sizeof *words, reply, patience_ns);
        /* A driver may hold a launch back until it is asked about it. */
        cu.StreamQuery(gpu.stream);

        double start = clock_seconds();
        words[0] = flag;
        while (words[last] != reply)
            if (clock_seconds() - start > (double)patience_ns / 1e9)
                give_up("a polling kernel and the host did not see each other");
        total += clock_seconds() - start;
        REQUIRE_CU(StreamSynchronize, gpu.stream);
    }
    return total / (double)count;
}

/* No gpu_wake() here: the point is that no work has run. */
static double time_idle_wait(struct subject *subject, long count)
{
    double start = clock_seconds();

    (void)subject;
    for (long i = 0; i < count; i++)
        REQUIRE_CU(StreamSynchronize, gpu.stream);
    return (clock_seconds() - start) / (double)count;
}

struct lookups {
    const struct subject *subject;
    const CUdeviceptr *expected;
    long count;
    pthread_barrier_t *ready;
    double seconds;
};

static void *look_up(void *argument)
{
    struct lookups *lookups = argument;
    const struct subject *subject = lookups->subject;
    size_t hop = LOOKUP_HOP % subject->ranges;
    size_t index = 0;

    REQUIRE_CU(CtxSetCurrent, gpu.context);
    pthread_barrier_wait(lookups->ready);

    double start = clock_seconds();
    for (long i = 0; i < lookups->count; i++) {
        CUdeviceptr device = 0;
        char *host = (char *)subject->buffer.words + index * subject->stride;
        if (cu.MemHostGetDevicePointer(&device, host, 0) != CUDA_SUCCESS ||
            device != lookups->expected[index])
            give_up("wrong device pointer for range %zu", index);
        index += hop;
        if (index >= subject->ranges)
            index -= subject->ranges;
    }
    lookups->seconds = clock_seconds() - start;
    return NULL;
}

/* The time of one lookup as a thread sees it, averaged over the threads. */
static double time_lookups(const struct subject *subject, long count, int thread_count)
{
    pthread_t threads[MAX_THREADS];
    struct lookups lookups[MAX_THREADS];
    pthread_barrier_t ready;
    CUdeviceptr *expected = calloc(subject->ranges, sizeof *expected);
    double total = 0;

    if (!expected)
        give_up("out of memory");
    for (size_t i = 0; i < subject->ranges; i++)
        expected[i] = require_device_pointer(subject_range(subject, i));
    pthread_barrier_init(&ready, NULL, (unsigned)thread_count);
    for (int i = 0; i < thread_count; i++) {
        lookups[i] = (struct lookups){subject, expected, count, &ready, 0};
        if (pthread_create(&threads[i], NULL, look_up, &lookups[i]) != 0)
            give_up("cannot start a thread");
    }
    for (int i = 0; i < thread_count; i++) {
        pthread_join(threads[i], NULL);
        total += lookups[i].seconds;
    }
    pthread_barrier_destroy(&ready);
    free(expected);
    return total / thread_count / (double)count;
}

static double time_lookup(struct subject *subject, long count)
{
    return time_lookups(subject, count, 1);
}

/* More threads than cores would measure the scheduler. */
static double time_threaded_lookup(struct subject *subject, long count)
{
    cpu_set_t cores;
    int usable = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : MAX_THREADS;

    return time_lookups(subject, count, usable < MAX_THREADS ? usable : MAX_THREADS);
}

static double time_registrations(struct subject *subject, long count, unsigned flags)
{
    double start = clock_seconds();

    for (long i = 0; i < count; i++) {
        REQUIRE_CU(MemHostRegister, subject->buffer.words, subject->buffer.size, flags);
        REQUIRE_CU(MemHostUnregister, subject->buffer.words);
    }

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

const struct operation call_operations[] = {
    {"launch", time_launch},
    {"poll", time_poll},
    {"idle-wait", time_idle_wait},
    {"lookup", time_lookup},
    {"threaded-lookup", time_threaded_lookup},
    {"register", time_register},
    {"map", time_map},
    {"first-map", time_first_map},
    {"block", time_block},
    {"block-before-free", time_block_before_free},
    {NULL, NULL},
};
