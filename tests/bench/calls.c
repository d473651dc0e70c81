/* The operations that time driver calls: launches and lookups. */
#include <stdlib.h>

#include "cli/clock.h"
#include "os/basics.h"
#include "subject.h"

enum {
    MANY_LAUNCHES = 200,
    /* A prime, so that lookups visit every range, far from the order of their addresses. */
    LOOKUP_HOP = 7919,
};

/* Where the host finds the word at `mapped`. The shim mirrors it unless it starts a page. */
static volatile uint32_t *first_word(const struct subject *subject)
{
    return subject->block ? subject->block : subject->ranges->words;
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

static double time_lookup(struct subject *subject, long count)
{
    CUdeviceptr *expected = calloc(subject->range_count, sizeof *expected);
    size_t hop = LOOKUP_HOP % subject->range_count;
    size_t index = 0;

    if (!expected)
        give_up("out of memory");
    for (size_t i = 0; i < subject->range_count; i++)
        expected[i] = require_device_pointer(subject->ranges[i].words);

    double start = clock_seconds();
    for (long i = 0; i < count; i++) {
        if (require_device_pointer(subject->ranges[index].words) != expected[index])
            give_up("wrong device pointer for range %zu", index);
        index += hop;
        if (index >= subject->range_count)
            index -= subject->range_count;
    }

    double total = clock_seconds() - start;
    free(expected);
    return total / (double)count;
}

const struct operation call_operations[] = {
    {"launch", time_launch},
    {"many-launches", time_many_launches},
    {"call-with-device-address", time_call_with_device_address},
    {"call-with-host-address", time_call_with_host_address},
    {"lookup", time_lookup},
    {NULL, NULL},
};
