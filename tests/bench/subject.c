#include "subject.h"

#include <sched.h>
#include <sys/mman.h>

enum {
    RANGE_SPACING = 4096
};

struct gpu gpu;
static CUdeviceptr wake_word;

/* In pinned memory. */
static volatile struct {
    uint32_t released, reply, drained;
} * hold;

void gpu_start(void)
{
    if (gpu.context)
        return;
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

void gpu_hold(uint64_t patience_ns)
{
    if (!hold)
        REQUIRE_CU(MemHostAlloc, (void **)&hold, sizeof *hold, CU_MEMHOSTALLOC_DEVICEMAP);
    hold->released = 0;
    REQUIRE_LAUNCH(gpu.kernels.wait_u32, gpu.stream, client_address(&hold->released), 1,
                   client_address(&hold->reply), 1, patience_ns);
}

void gpu_release(void)
{
    hold->drained = 0;
    hold->released = 1;
    gpu_queue_store(client_address(&hold->drained), 1);
    while (!hold->drained)
        sched_yield();
}

void *subject_range(const struct subject *subject, size_t index)
{
    return (char *)subject->buffer.words + index * subject->stride;
}

static bool is_registered(const struct subject *subject)
{
    return subject->access == ACCESS_REGISTERED || subject->access == ACCESS_MAPPED ||
           subject->access == ACCESS_UNASKED;
}

static void unregister_ranges(const struct subject *subject, size_t count)
{
    while (count > 0)
        REQUIRE_CU(MemHostUnregister, subject_range(subject, --count));
}

static CUresult register_ranges(struct subject *subject)
{
    unsigned flags = subject->access == ACCESS_REGISTERED ? 0 : CU_MEMHOSTREGISTER_DEVICEMAP;

    for (size_t i = 0; i < subject->ranges; i++) {
        CUresult result = cu.MemHostRegister(subject_range(subject, i), subject->range_size, flags);
        if (result != CUDA_SUCCESS) {
            unregister_ranges(subject, i);
            buffer_unmap(&subject->buffer);
            return result;
        }
    }
    /* Downwards, to be left with the first. */
    for (size_t i = subject->ranges; subject->access == ACCESS_MAPPED && i > 0; i--)
        subject->mapped = require_device_pointer(subject_range(subject, i - 1));
    return CUDA_SUCCESS;
}

static struct buffer buffer_of_shape(size_t size, enum shape shape, uint32_t seed)
{
    if (shape != SHAPE_SHARED)
        return require_buffer(size, (enum buffer_shape)shape, seed);

    struct buffer buffer = require_buffer(size, BUFFER_WHOLE_PAGES, seed);
    if (mmap(buffer.pages, buffer.pages_size, PROT_READ | PROT_WRITE,
             MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED)
        give_up("cannot map %zu bytes of shared memory", size);
    pattern_fill(buffer.words, buffer_count(&buffer), seed);
    return buffer;
}

static void add_block(struct subject *subject, size_t size)
{
    REQUIRE_CU(MemHostAlloc, &subject->block, size, CU_MEMHOSTALLOC_DEVICEMAP);
    subject->mapped = require_device_pointer(subject->block);
    pattern_fill(subject->block, size / sizeof(uint32_t), subject->seed);
}

CUresult subject_open(struct subject *subject, enum access access, enum shape shape,
                      size_t range_size, size_t ranges)
{
    size_t stride = (range_size / RANGE_SPACING + 1) * RANGE_SPACING;
    size_t size = (ranges - 1) * stride + range_size;

    gpu_start();
    *subject = (struct subject){
        .access = access, .ranges = ranges, .range_size = range_size, .stride = stride};
    if (access == ACCESS_STAGED || access == ACCESS_PINNED)
        add_block(subject, size);
    if (access == ACCESS_UNASKED)
        add_block(subject, sizeof(uint32_t));
    if (access == ACCESS_PINNED)
        subject->buffer = (struct buffer){.words = subject->block, .size = size};
    else
        subject->buffer = buffer_of_shape(size, shape, subject->seed);
    return is_registered(subject) ? register_ranges(subject) : CUDA_SUCCESS;
}

void subject_close(struct subject *subject)
{
    if (is_registered(subject))
        unregister_ranges(subject, subject->ranges);
    require_pattern(&subject->buffer, subject->seed, "at the end");
    buffer_unmap(&subject->buffer);
    for (size_t i = 0; i < subject->kept_count; i++) {
        REQUIRE_CU(MemHostUnregister, subject->kept[i].words);
        require_pattern(&subject->kept[i], 1, "in a further range");
        buffer_unmap(&subject->kept[i]);
    }
    if (subject->block)
        REQUIRE_CU(MemFreeHost, subject->block);
    if (subject->device)
        REQUIRE_CU(MemFree, subject->device);
    *subject = (struct subject){0};
}

CUdeviceptr subject_device_memory(struct subject *subject)
{
    if (!subject->device) {
        REQUIRE_CU(MemAlloc, &subject->device, subject->buffer.size);
        REQUIRE_LAUNCH(gpu.kernels.fill_u32, gpu.stream, subject->device,
                       buffer_count(&subject->buffer), subject->seed, PATTERN_STEP);
        REQUIRE_CU(StreamSynchronize, gpu.stream);
    }
    return subject->device;
}

void subject_keep_another(struct subject *subject)
{
    if (subject->kept_count == SUBJECT_MAX_KEPT)
        give_up("a subject can keep no more than %d further ranges", SUBJECT_MAX_KEPT);

    struct buffer *kept = &subject->kept[subject->kept_count++];
    *kept = require_buffer(subject->range_size, BUFFER_LIKE_MALLOC, 0);
    REQUIRE_CU(MemHostRegister, kept->words, kept->size, CU_MEMHOSTREGISTER_DEVICEMAP);

    CUdeviceptr device = require_device_pointer(kept->words);
    REQUIRE_LAUNCH(gpu.kernels.add_u32, gpu.stream, device, device, buffer_count(kept), 1);
    REQUIRE_CU(StreamSynchronize, gpu.stream);
}
