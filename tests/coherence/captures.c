/* What a program does beside a stream capture harms neither the capture nor the data. */
#include "process.h"
#include "work.h"

static CUstream capture_begin(int mode)
{
    CUstream stream = fixture_stream();
    EXPECT_OK(cu.StreamBeginCapture(stream, mode));
    return stream;
}

static void capture_expect_intact(CUstream stream)
{
    CUgraph graph = NULL;
    EXPECT_OK(cu.StreamEndCapture(stream, &graph));
    EXPECT_OK(cu.GraphDestroy(graph));
}

/* In each of these the shim waits for a stream, where the driver makes no forbidden call. */
static void check_copies_that_wait(struct buffer *buffer)
{
    uint8_t *other = pages_map(buffer->size);
    CUdeviceptr memory = fixture_device_memory(buffer->size);
    CUstream stream = fixture_stream();
    pattern_fill(buffer->host, buffer->size, 1);

    CUstream captured = capture_begin(CU_STREAM_CAPTURE_MODE_GLOBAL);
    CUresult results[3];
    results[0] =
        cu.MemcpyAsync(client_address(other), client_address(buffer->host), buffer->size, stream);
    results[1] = cu.MemcpyHtoD(memory, buffer->host, buffer->size);
    results[2] = cu.MemcpyDtoH(buffer->host, memory, buffer->size);
    capture_expect_intact(captured);

    for (size_t i = 0; i < COUNT_OF(results); i++)
        EXPECT_OK(results[i]);
    EXPECT_OK(cu.StreamSynchronize(stream));
    EXPECT_PATTERN(other, buffer->size, 1);
    EXPECT_PATTERN(buffer->host, buffer->size, 1);
}

TEST(copies_that_wait_leave_a_capture_intact)
{
    for_each_registered(SHAPES_PRIVATE, 0, check_copies_that_wait);
}

/* A stream that is being captured cannot be asked about the work that it was given before. */
static void check_unregister_during_capture(struct buffer *buffer)
{
    CUstream stream = fixture_stream();
    CUdeviceptr word = fixture_device_memory(sizeof(uint32_t));
    uint32_t first = work_next_value();
    buffer_register(buffer, CU_MEMHOSTREGISTER_DEVICEMAP);
    EXPECT_OK(kernel_launch(fixture_kernels()->count_u32, stream, word, 1, 2, 50 * MILLISECOND));
    work_ramp(buffer, stream, first);

    EXPECT_OK(cu.StreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    CUresult result = cu.MemHostUnregister(buffer->host);
    size_t errors = ramp_errors(buffer->host, buffer->size, first);
    capture_expect_intact(stream);
    EXPECT_OK(result);
    EXPECT_EQ(errors, 0);
}

TEST(unregister_waits_for_work_queued_before_a_capture)
{
    for_each_shape(SHAPES_PRIVATE, check_unregister_during_capture);
}
