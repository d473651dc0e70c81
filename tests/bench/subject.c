#include "subject.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

/* Small ranges get this much of the heap each, so that no two lie in one page. */
#define SMALLEST_ALLOCATION (8 * KIB)

struct gpu gpu;
static CUdeviceptr wake_word;

static void gpu_start(void)
{
    gpu.context = require_gpu(&gpu.kernels);
    REQUIRE_CU(StreamCreate, &gpu.stream, CU_STREAM_NON_BLOCKING);
    REQUIRE_CU(MemAlloc, &wake_word, sizeof(uint32_t));
    gpu_wake();
}

void gpu_queue_store(CUdeviceptr word, uint32_t value)
{
    struct kernel_arguments arguments = {.values = {word, 1, value, 0}};

    REQUIRE_CU(LaunchKernel, gpu.kernels.fill_u32, 1, 1, 1, 1, 1, 1, 0, gpu.stream,
               kernel_parameters(&arguments), NULL);
}

void gpu_store(CUdeviceptr word, uint32_t value)
{
    gpu_queue_store(word, value);
    REQUIRE_CU(StreamSynchronize, gpu.stream);
}

void gpu_wake(void)
{
    gpu_store(wake_word, 0);
}

static void *allocate(size_t size)
{
    void *memory = malloc(size);

    if (!memory)
        give_up("cannot allocate %zu bytes", size);
    return memory;
}

static struct buffer buffer_of_shape(size_t size, enum shape shape)
{
    if (shape < SHAPE_MALLOC)
        return require_buffer(size, (enum buffer_shape)shape, 0);

    void *words = shape == SHAPE_MALLOC
                      ? allocate(max_size(size, SMALLEST_ALLOCATION))
                      : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (words == MAP_FAILED)
        give_up("cannot map %zu bytes of shared memory", size);
    return (struct buffer){.words = words, .size = size};
}

static bool is_registered(const struct subject *subject)
{
    return subject->access == ACCESS_REGISTERED || subject->access == ACCESS_MAPPED ||
           subject->access == ACCESS_UNASKED;
}

static CUresult register_ranges(struct subject *subject)
{
    unsigned flags = subject->access == ACCESS_REGISTERED ? 0 : CU_MEMHOSTREGISTER_DEVICEMAP;

    for (size_t i = 0; i < subject->range_count; i++) {
        CUresult result =
            cu.MemHostRegister(subject->ranges[i].words, subject->ranges[i].size, flags);
        if (result != CUDA_SUCCESS) {
            subject->range_count = i;
            return result;
        }
    }
    /* Downwards, to be left with the first. */
    for (size_t i = subject->range_count; subject->access == ACCESS_MAPPED && i > 0; i--)
        subject->mapped = require_device_pointer(subject->ranges[i - 1].words);
    return CUDA_SUCCESS;
}

CUresult subject_open(struct subject *subject, enum access access, enum shape shape,
                      size_t range_size, size_t range_count)
{
    gpu_start();
    *subject = (struct subject){.access = access, .range_count = range_count};
    subject->ranges = allocate(range_count * sizeof *subject->ranges);
    if (access == ACCESS_STAGED || access == ACCESS_PINNED || access == ACCESS_UNASKED) {
        REQUIRE_CU(MemHostAlloc, &subject->block,
                   access == ACCESS_UNASKED ? sizeof(uint32_t) : range_count * range_size,
                   CU_MEMHOSTALLOC_DEVICEMAP);
        subject->mapped = require_device_pointer(subject->block);
    }
    for (size_t i = 0; i < range_count; i++) {
        struct buffer in_block = {.words = subject->block, .size = range_size};
        subject->ranges[i] =
            access == ACCESS_PINNED ? in_block : buffer_of_shape(range_size, shape);
    }
    subject_refill(subject);
    return is_registered(subject) ? register_ranges(subject) : CUDA_SUCCESS;
}

void subject_close(struct subject *subject)
{
    for (size_t i = 0; is_registered(subject) && i < subject->range_count; i++)
        REQUIRE_CU(MemHostUnregister, subject->ranges[i].words);
    if (!subject->overwritten)
        subject_check(subject, "at the end");
}

void subject_refill(struct subject *subject)
{
    subject->seed += PATTERN_STEP;
    for (uint32_t i = 0; i < subject->range_count; i++)
        pattern_fill(subject->ranges[i].words, buffer_count(subject->ranges), subject->seed + i);
}

void subject_check(const struct subject *subject, const char *when)
{
    for (uint32_t i = 0; i < subject->range_count; i++)
        require_pattern(&subject->ranges[i], subject->seed + i, when);
}

CUdeviceptr subject_device_memory(struct subject *subject)
{
    size_t size = subject->range_count * subject->ranges->size;

    if (!subject->device) {
        REQUIRE_CU(MemAlloc, &subject->device, size);
        REQUIRE_CU(MemsetD8Async, subject->device, 0, size, gpu.stream);
        REQUIRE_CU(StreamSynchronize, gpu.stream);
    }
    return subject->device;
}

pthread_t start_thread(void *(*body)(void *), void *argument)
{
    pthread_t thread;

    if (pthread_create(&thread, NULL, body, argument) != 0)
        give_up("cannot start a thread");
    return thread;
}

void reply_with(const char *quantity, double value)
{
    printf("%s=%.9g ", quantity, value);
}
