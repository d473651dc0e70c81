#include "cli/round_trip.h"

void round_trip_by_copies(const struct kernels *kernels, CUstream stream,
                          const struct buffer *buffer, uint32_t seed)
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

void round_trip_in_place(const struct kernels *kernels, CUstream stream,
                         const struct buffer *buffer, uint32_t seed)
{
    CUdeviceptr device = require_device_pointer(buffer->words);

    pattern_fill(buffer->words, buffer_count(buffer), seed);
    REQUIRE_LAUNCH(kernels->add_u32, stream, device, device, buffer_count(buffer), 1);
    REQUIRE_CU(StreamSynchronize, stream);
    require_pattern(buffer, seed + 1, "after the kernel");
}

void round_trip_by_host_address(const struct kernels *kernels, CUstream stream,
                                const struct buffer *buffer, uint32_t seed)
{
    CUdeviceptr host = client_address(buffer->words);

    pattern_fill(buffer->words, buffer_count(buffer), seed - 1);
    REQUIRE_LAUNCH(kernels->add_u32, stream, host, host, buffer_count(buffer), 1);
    require_success(kernel_add_span(kernels, stream, host, host + buffer->size, 1),
                    "cuLaunchKernel");
    require_success(cu.StreamSynchronize(stream), "a kernel that was given a host address");
    require_pattern(buffer, seed + 1, "after kernels that were given its host address");
}
