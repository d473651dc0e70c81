/* The operations that time driver calls: launches and lookups. */
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>

#include "cli/clock.h"
#include "os/basics.h"
#include "subject.h"

enum {
    MAX_THREADS = 8,
    MANY_LAUNCHES = 200,
    /* A prime, so that lookups visit every range, far from the order of their addresses. */
    LOOKUP_HOP = 7919,
};

/* Where the host finds the word at `mapped`. The shim mirrors it unless it starts a page. */
static volatile uint32_t *first_word(const struct subject *subject)
{
    return subject->block ? subject->block : subject->buffer.words;
}

static void require_stored(const struct subject *subject, uint32_t value)
{
    if (*first_word(subject) != value)
        give_up("wrong data after a launch: 0x%08x, not 0x%08x", *first_word(subject), value);
}

/* The last launch of all puts the pattern's word back. */
static double time_launches(struct subject *subject, long count, uint32_t launches)
{
    gpu_wake();
    double start = clock_seconds();
    for (long left = count - 1; left >= 0; left--) {
        uint32_t value = subject->seed + (uint32_t)left;
        for (uint32_t i = 1; i < launches; i++)
            gpu_queue_store(subject->mapped, value + i);
        gpu_store(subject->mapped, value);
        require_stored(subject, value);
    }
    return (clock_seconds() - start) / (double)count;
}

static double time_launch(struct subject *subject, long count)
{
    return time_launches(subject, count, 1);
}

static double time_many_launches(struct subject *subject, long count)
{
    return time_launches(subject, count, MANY_LAUNCHES);
}

/*
 * The launch call alone, with ten arguments: seven times `address`, and three numbers. It waits
 * off the clock, often enough that the driver's queue never fills.
 */
static double time_calls(struct subject *subject, long count, uint64_t address)
{
    uint64_t values[] = {address, 1, 0, 0, address, address, address, address, address, address};
    void *parameters[COUNT_OF(values)];
    double total = 0;

    for (size_t i = 0; i < COUNT_OF(values); i++)
        parameters[i] = &values[i];
    gpu_wake();
    for (long left = count - 1; left >= 0; left--) {
        values[2] = subject->seed + (uint32_t)left;

        double start = clock_seconds();
        REQUIRE_CU(LaunchKernel, gpu.kernels.fill_u32_wide, 1, 1, 1, 1, 1, 1, 0, gpu.stream,
                   parameters, NULL);
        total += clock_seconds() - start;
        if (left % MANY_LAUNCHES == 0) {
            REQUIRE_CU(StreamSynchronize, gpu.stream);
            require_stored(subject, (uint32_t)values[2]);
        }
    }
    return total / (double)count;
}

static double time_call_with_device_address(struct subject *subject, long count)
{
    return time_calls(subject, count, subject->mapped);
}

static double time_call_with_host_address(struct subject *subject, long count)
{
    return time_calls(subject, count, client_address(first_word(subject)));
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

const struct operation call_operations[] = {
    {"launch", time_launch},
    {"many-launches", time_many_launches},
    {"call-with-device-address", time_call_with_device_address},
    {"call-with-host-address", time_call_with_host_address},
    {"poll", time_poll},
    {"idle-wait", time_idle_wait},
    {"lookup", time_lookup},
    {"threaded-lookup", time_threaded_lookup},
    {NULL, NULL},
};
