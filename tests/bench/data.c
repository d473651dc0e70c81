/* The operations that move whole ranges: kernels that update them, and copies. */
#include <string.h>

#include "cli/clock.h"
#include "subject.h"

enum {
    BUSY_NS = 1000000
};

static void queue_uploads(const struct subject *subject)
{
    size_t size = subject->ranges->size;

    for (size_t i = 0; i < subject->range_count; i++)
        REQUIRE_CU(MemcpyHtoDAsync, subject->device + i * size, subject->ranges[i].words, size,
                   gpu.stream);
}

static void download(const struct subject *subject)
{
    size_t size = subject->ranges->size;

    for (size_t i = 0; i < subject->range_count; i++)
        REQUIRE_CU(MemcpyDtoHAsync, subject->ranges[i].words, subject->device + i * size, size,
                   gpu.stream);
    REQUIRE_CU(StreamSynchronize, gpu.stream);
}

static void queue_increment(const struct subject *subject, CUdeviceptr words)
{
    REQUIRE_LAUNCH(gpu.kernels.add_u32, gpu.stream, words, words,
                   subject->range_count * buffer_count(subject->ranges), 1);
}

static void update_in_place(struct subject *subject)
{
    bool staged = subject->access == ACCESS_STAGED;

    if (staged)
        memcpy(subject->block, subject->ranges->words, subject->ranges->size);
    queue_increment(subject, subject->mapped);
    REQUIRE_CU(StreamSynchronize, gpu.stream);
    if (staged)
        memcpy(subject->ranges->words, subject->block, subject->ranges->size);
}

static void update_on_device(struct subject *subject)
{
    queue_uploads(subject);
    queue_increment(subject, subject->device);
    download(subject);
}

static void update_behind_a_kernel(struct subject *subject)
{
    REQUIRE_LAUNCH(gpu.kernels.count_u32, gpu.stream, subject->device, 1, 2, BUSY_NS);
    update_on_device(subject);
}

static void update_while_registered(struct subject *subject)
{
    void *words = subject->ranges->words;

    REQUIRE_CU(MemHostRegister, words, subject->ranges->size, CU_MEMHOSTREGISTER_DEVICEMAP);
    queue_increment(subject, require_device_pointer(words));
    REQUIRE_CU(StreamSynchronize, gpu.stream);
    REQUIRE_CU(MemHostUnregister, words);
}

/* The host writes every word before each update and reads every word after it, off the clock. */
static double time_frames(struct subject *subject, long count, void (*update)(struct subject *))
{
    double total = 0;

    subject_device_memory(subject);
    gpu_wake();
    for (long i = 0; i < count; i++) {
        subject_refill(subject);

        double start = clock_seconds();
        update(subject);
        total += clock_seconds() - start;
        subject->seed++;
        subject_check(subject, "after an update");
    }
    return total / (double)count;
}

static double time_update(struct subject *subject, long count)
{
    return time_frames(subject, count, update_in_place);
}

static double time_registered_frame(struct subject *subject, long count)
{
    return time_frames(subject, count, update_while_registered);
}

static double time_round_trip(struct subject *subject, long count)
{
    return time_frames(subject, count, update_on_device);
}

static double time_busy_frame(struct subject *subject, long count)
{
    return time_frames(subject, count, update_behind_a_kernel);
}

/* The uploads' time, and the downloads' as a further figure. A kernel runs between them. */
static double time_copies(struct subject *subject, long count)
{
    double up = 0, down = 0;

    subject_device_memory(subject);
    gpu_wake();
    for (long i = 0; i < count; i++) {
        subject_refill(subject);
        up -= clock_seconds();
        queue_uploads(subject);
        REQUIRE_CU(StreamSynchronize, gpu.stream);
        up += clock_seconds();

        queue_increment(subject, subject->device);
        REQUIRE_CU(StreamSynchronize, gpu.stream);

        down -= clock_seconds();
        download(subject);
        down += clock_seconds();
        subject->seed++;
        subject_check(subject, "after copying up and down");
    }
    reply_with("download", down / (double)count);
    return up / (double)count;
}

const struct operation data_operations[] = {
    {"update", time_update},         {"registered-frame", time_registered_frame},
    {"round-trip", time_round_trip}, {"busy-frame", time_busy_frame},
    {"copies", time_copies},         {NULL, NULL},
};
