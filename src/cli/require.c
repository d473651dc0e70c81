#include "cli/require.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void give_up(const char *format, ...)
{
    va_list arguments;

    fflush(stdout);
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    /* Other threads may be inside the driver, whose exit handlers would pull it from under them. */
    _exit(EXIT_FAILURE);
}

void require_success(CUresult result, const char *step)
{
    if (result != CUDA_SUCCESS)
        give_up("%s failed with %d (%s)", step, result, client_error_name(result));
}

CUcontext require_gpu(struct kernels *kernels)
{
    CUcontext context = NULL;

    if (!client_load())
        give_up("no CUDA driver: %s", client_load_error());
    require_success(client_start(&context), "starting the GPU");
    require_success(kernels_load(kernels), "loading the kernels");
    return context;
}

struct buffer require_buffer(size_t size, enum buffer_shape shape, uint32_t seed)
{
    struct buffer buffer;

    if (!buffer_map(&buffer, size, shape))
        give_up("cannot map %zu bytes: %s", size, strerror(errno));
    pattern_fill(buffer.words, buffer_count(&buffer), seed);
    return buffer;
}

void require_pattern(const struct buffer *buffer, uint32_t seed, const char *when)
{
    size_t count = buffer_count(buffer);
    size_t wrong = pattern_mismatch(buffer->words, count, seed);

    if (wrong < count)
        give_up("wrong data %s: word %zu of %zu is 0x%08x, not 0x%08x", when, wrong, count,
                buffer->words[wrong], seed + (uint32_t)wrong * PATTERN_STEP);
}

CUdeviceptr require_device_pointer(void *host)
{
    CUdeviceptr device = 0;

    REQUIRE_CU(MemHostGetDevicePointer, &device, host, 0);
    return device;
}
