#include "cli/exercise.h"

void exercise_copies(const struct kernels *kernels, CUstream stream, const struct buffer *buffer,
                     uint32_t seed)
{
    CUdeviceptr device = 0;

    REQUIRE_CU(MemAlloc, &device, buffer->size);
    pattern_fill(buffer->words, buffer_count(buffer), seed);
    REQUIRE_CU(MemcpyHtoDAsync, device, buffer->words, buffer->size, stream);
    REQUIRE_LAUNCH(kernels->add_u32, stream, device, device, buffer_count(buffer), 1);
    REQUIRE_CU(MemcpyDtoHAsync, buffer->words, device, buffer->size, stream);
    REQUIRE_CU(StreamSynchronize, stream);
    require_pattern(buffer, seed + 1, "after copying up and down");
    REQUIRE_CU(MemFree, device);
}

void exercise_kernel(const struct kernels *kernels, CUstream stream, const struct buffer *buffer,
                     uint32_t seed)
{
    CUdeviceptr device = require_device_pointer(buffer->words);

    pattern_fill(buffer->words, buffer_count(buffer), seed);
    REQUIRE_LAUNCH(kernels->add_u32, stream, device, device, buffer_count(buffer), 1);
    REQUIRE_CU(StreamSynchronize, stream);
    require_pattern(buffer, seed + 1, "after the kernel");
}
