/* The operations that move a whole buffer: kernels that update it, and copies. */
#include <string.h>

#include "cli/clock.h"
#include "subject.h"

static void queue_upload(struct subject *subject)
{
    const void *source = subject->buffer.words;

    if (subject->access == ACCESS_STAGED)
        source = memcpy(subject->block, source, subject->buffer.size);
    REQUIRE_CU(MemcpyHtoDAsync, subject->device, source, subject->buffer.size, gpu.stream);
}

static void upload(struct subject *subject)
{
    queue_upload(subject);
    REQUIRE_CU(StreamSynchronize, gpu.stream);
}

static void download(struct subject *subject)
{
    bool staged = subject->access == ACCESS_STAGED;
    void *target = staged ? subject->block : subject->buffer.words;

    REQUIRE_CU(MemcpyDtoHAsync, target, subject->device, subject->buffer.size, gpu.stream);
    REQUIRE_CU(StreamSynchronize, gpu.stream);
    if (staged)
        memcpy(subject->buffer.words, subject->block, subject->buffer.size);
}

static void queue_increment(const struct subject *subject, CUdeviceptr words)
{
    REQUIRE_LAUNCH(gpu.kernels.add_u32, gpu.stream, words, words, buffer_count(&subject->buffer),
                   1);
}

static void update_in_place(struct subject *subject)
{
    bool staged = subject->access == ACCESS_STAGED;

    if (staged)
        memcpy(subject->block, subject->buffer.words, subject->buffer.size);
    queue_increment(subject, subject->mapped);
    REQUIRE_CU(StreamSynchronize, gpu.stream);
    if (staged)
        memcpy(subject->buffer.words, subject->block, subject->buffer.size);
}

static void update_on_device(struct subject *subject)
{
    queue_upload(subject);
    queue_increment(subject, subject->device);
    download(subject);
}

/* The host writes every word before each update and reads every word after it, off the clock. */
static double time_frames(struct subject *subject, long count, void (*update)(struct subject *))
{
    double total = 0;

    gpu_wake();
    for (long i = 0; i < count; i++) {
        subject->seed += PATTERN_STEP;
        pattern_fill(subject->buffer.words, buffer_count(&subject->buffer), subject->seed);

        double start = clock_seconds();
        update(subject);
        total += clock_seconds() - start;
        require_pattern(&subject->buffer, ++subject->seed, "after an update");
    }
    return total / (double)count;
}

static double time_copies(struct subject *subject, long count, void (*copy)(struct subject *))
{
    subject_device_memory(subject);
    gpu_wake();

    double start = clock_seconds();
    for (long i = 0; i < count; i++)
        copy(subject);
    return (clock_seconds() - start) / (double)count;
}

static double time_update(struct subject *subject, long count)
{
    return time_frames(subject, count, update_in_place);
}

/* It also checks the copies of time_upload() and time_download(), which repeat the same bytes. */
static double time_round_trip(struct subject *subject, long count)
{
    subject_device_memory(subject);
    return time_frames(subject, count, update_on_device);
}

static double time_upload(struct subject *subject, long count)
{
    return time_copies(subject, count, upload);
}

static double time_download(struct subject *subject, long count)
{
    return time_copies(subject, count, download);
}

/* The speed of a pageable copy depends on where the pages lie, so this uses the very same ones. */
static double time_unregistered(struct subject *subject, long count, void (*copy)(struct subject *))
{
    REQUIRE_CU(MemHostUnregister, subject->buffer.words);

    double seconds = time_copies(subject, count, copy);
    REQUIRE_CU(MemHostRegister, subject->buffer.words, subject->buffer.size, 0);
    return seconds;
}

static double time_unregistered_upload(struct subject *subject, long count)
{
    return time_unregistered(subject, count, upload);
}

static double time_unregistered_download(struct subject *subject, long count)
{
    return time_unregistered(subject, count, download);
}

const struct operation data_operations[] = {
    {"update", time_update},
    {"round-trip", time_round_trip},
    {"upload", time_upload},
    {"download", time_download},
    {"unregistered-upload", time_unregistered_upload},
    {"unregistered-download", time_unregistered_download},
    {NULL, NULL},
};
