/* GPU work sees what the host wrote before it was queued, whichever call queues it. */
#include "process.h"
#include "work.h"

#include <string.h>

/* One request to copy a buffer into device memory. */
struct request {
    const struct client_calls *calls;
    const struct buffer *buffer;
    CUdeviceptr to;
    CUstream stream;
    CUfunction kernel;
    struct kernel_arguments arguments;
};

struct way {
    const char *name;
    CUresult (*queue)(struct request *);
};

static CUresult by_launch(struct request *r)
{
    return kernel_launch_with(r->calls, r->kernel, r->stream, &r->arguments);
}

static CUresult by_launch_ex(struct request *r)
{
    CUlaunchConfig config = {4, 1, 1, 64, 1, 1, 0, r->stream, NULL, 0};
    if (!r->calls->LaunchKernelEx)
        return CUDA_ERROR_NOT_SUPPORTED;
    return r->calls->LaunchKernelEx(&config, r->kernel, kernel_parameters(&r->arguments), NULL);
}

static CUresult by_cooperative_launch(struct request *r)
{
    return r->calls->LaunchCooperativeKernel(r->kernel, 1, 1, 1, 64, 1, 1, 0, r->stream,
                                             kernel_parameters(&r->arguments));
}

static CUresult by_multi_device_launch(struct request *r)
{
    CUDA_LAUNCH_PARAMS launch = {r->kernel, 1, 1, 1,         64,
                                 1,         1, 0, r->stream, kernel_parameters(&r->arguments)};
    return r->calls->LaunchCooperativeKernelMultiDevice(&launch, 1, 0);
}

static CUresult set_old_style_parameters(struct request *r)
{
    const unsigned size = 4 * sizeof(uint64_t);
    CUresult result = cu.FuncSetBlockShape(r->kernel, 64, 1, 1);
    if (!result)
        result = cu.ParamSetSize(r->kernel, size);
    return result ? result : cu.ParamSetv(r->kernel, 0, r->arguments.values, size);
}

static CUresult by_old_launch(struct request *r)
{
    CUresult result = set_old_style_parameters(r);
    return result ? result : cu.Launch(r->kernel);
}

static CUresult by_grid_launch(struct request *r)
{
    CUresult result = set_old_style_parameters(r);
    return result ? result : cu.LaunchGrid(r->kernel, 4, 1);
}

static CUresult by_async_grid_launch(struct request *r)
{
    CUresult result = set_old_style_parameters(r);
    return result ? result : cu.LaunchGridAsync(r->kernel, 4, 1, r->stream);
}

/* The address for calls that take either kind: the device's, once the buffer has one. */
static CUdeviceptr source(const struct request *r)
{
    return r->buffer->device ? r->buffer->device : client_address(r->buffer->host);
}

static CUresult by_upload(struct request *r)
{
    return r->calls->MemcpyHtoD(r->to, r->buffer->host, r->buffer->size);
}

static CUresult by_async_upload(struct request *r)
{
    return r->calls->MemcpyHtoDAsync(r->to, r->buffer->host, r->buffer->size, r->stream);
}

static CUresult by_copy(struct request *r)
{
    return r->calls->Memcpy(r->to, source(r), r->buffer->size);
}

static CUresult by_async_copy(struct request *r)
{
    return r->calls->MemcpyAsync(r->to, source(r), r->buffer->size, r->stream);
}

static CUresult by_device_copy(struct request *r)
{
    return r->calls->MemcpyDtoD(r->to, source(r), r->buffer->size);
}

static CUresult by_async_device_copy(struct request *r)
{
    return r->calls->MemcpyDtoDAsync(r->to, source(r), r->buffer->size, r->stream);
}

static CUresult by_2d_copy(struct request *r)
{
    size_t row = r->buffer->size / 2;
    CUDA_MEMCPY2D copy = {.srcMemoryType = CU_MEMORYTYPE_HOST,
                          .srcHost = r->buffer->host,
                          .srcPitch = row,
                          .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                          .dstDevice = r->to,
                          .dstPitch = row,
                          .WidthInBytes = row,
                          .Height = 2};
    return r->calls->Memcpy2DAsync(&copy, r->stream);
}

static CUresult by_3d_copy(struct request *r)
{
    CUDA_MEMCPY3D copy = {
        .srcMemoryType = CU_MEMORYTYPE_UNIFIED, .srcDevice = source(r), .Height = 1, .Depth = 2};
    copy.dstMemoryType = CU_MEMORYTYPE_DEVICE;
    copy.dstDevice = r->to;
    copy.srcPitch = copy.dstPitch = copy.WidthInBytes = r->buffer->size / 2;
    copy.srcHeight = copy.dstHeight = 1;
    return r->calls->Memcpy3DAsync(&copy, r->stream);
}

static CUresult by_batch_copy(struct request *r)
{
    CUdeviceptr from = source(r);
    size_t size = r->buffer->size, first = 0;
    CUmemcpyAttributes attributes = {.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};
    if (!r->calls->MemcpyBatchAsync)
        return CUDA_ERROR_NOT_SUPPORTED;
    return r->calls->MemcpyBatchAsync(&r->to, &from, &size, 1, &attributes, &first, 1, r->stream);
}

static struct request request_for(const struct buffer *buffer, const struct client_calls *calls)
{
    struct request request = {.calls = calls,
                              .buffer = buffer,
                              .to = fixture_device_memory(buffer->size),
                              .stream = fixture_stream(),
                              .kernel = fixture_kernels()->add_u32};
    request.arguments =
        (struct kernel_arguments){.values = {request.to, buffer->device, buffer->size / 4, 0}};
    return request;
}

static void expect_arrival(const struct request *request, uint32_t seed)
{
    size_t size = request->buffer->size;
    uint8_t *arrived = pages_map(size);
    EXPECT_OK(cu.CtxSynchronize());
    EXPECT_OK(cu.MemcpyDtoH(arrived, request->to, size));
    EXPECT_PATTERN(arrived, size, seed);
}

static const struct way *way;

static void check_way(struct buffer *buffer)
{
    for (int per_thread = 0; per_thread < 2; per_thread++) {
        struct request request = request_for(buffer, per_thread ? &cu_per_thread : &cu);
        uint32_t seed = work_next_value();
        test_note("%s, %s%s", buffer->name, way->name, per_thread ? ", per thread" : "");
        pattern_fill(buffer->host, buffer->size, seed);
        CUresult result = way->queue(&request);
        if (result == CUDA_ERROR_NOT_SUPPORTED)
            test_skip("the driver lacks this call");
        EXPECT_OK(result);
        expect_arrival(&request, seed);
    }
}

#define TEST_WAY(name, flags, queue)                                       \
    TEST(name)                                                             \
    {                                                                      \
        static const struct way this_way = {#queue, queue};                \
        way = &this_way;                                                   \
        for_each_registered(SHAPE_SMALL | SHAPE_RAGGED, flags, check_way); \
    }
#define TEST_MAPPED(name, queue) \
    TEST_WAY(name##_sees_host_writes, CU_MEMHOSTREGISTER_DEVICEMAP, queue)
#define TEST_COPY(name, queue) \
    TEST_MAPPED(name, queue)   \
    TEST_WAY(name##_without_devicemap_sees_host_writes, 0, queue)

TEST_MAPPED(launch, by_launch)
TEST_MAPPED(launch_ex, by_launch_ex)
TEST_MAPPED(cooperative_launch, by_cooperative_launch)
TEST_MAPPED(multi_device_launch, by_multi_device_launch)
TEST_MAPPED(old_launch, by_old_launch)
TEST_MAPPED(grid_launch, by_grid_launch)
TEST_MAPPED(async_grid_launch, by_async_grid_launch)
TEST_MAPPED(device_copy, by_device_copy)
TEST_MAPPED(async_device_copy, by_async_device_copy)
TEST_COPY(upload, by_upload)
TEST_COPY(async_upload, by_async_upload)
TEST_COPY(copy, by_copy)
TEST_COPY(async_copy, by_async_copy)
TEST_COPY(copy_2d, by_2d_copy)
TEST_COPY(copy_3d, by_3d_copy)
TEST_COPY(batch_copy, by_batch_copy)

static void check_replays(struct buffer *buffer)
{
    struct request request = request_for(buffer, &cu);
    EXPECT_OK(cu.StreamBeginCapture(request.stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CUresult queued = buffer->device ? by_launch(&request) : by_async_upload(&request);
    CUgraphExec graph = work_end_capture(request.stream);
    EXPECT_OK(queued);

    for (int replay = 0; replay < 3; replay++) {
        uint32_t seed = work_next_value();
        pattern_fill(buffer->host, buffer->size, seed);
        EXPECT_OK((replay == 1 ? &cu_per_thread : &cu)->GraphLaunch(graph, request.stream));
        expect_arrival(&request, seed);
    }
}

TEST(each_graph_launch_sees_host_writes)
{
    for_each_registered(SHAPES_PRIVATE, CU_MEMHOSTREGISTER_DEVICEMAP, check_replays);
    for_each_registered(SHAPES_PRIVATE, 0, check_replays);
}

/* Setting the value that the GPU last had looks like no change, unless the host's went first. */
static void check_memsets(struct buffer *buffer)
{
    CUstream stream = fixture_stream();
    size_t size = buffer->size;
    uint8_t *zeroes = pages_map(size);
    for (int form = 0; form < 5; form++) {
        test_note("%s, form %d", buffer->name, form);
        memset(buffer->host, 0x5a, size);
        EXPECT_OK(form <= 1   ? cu.MemsetD8(buffer->device, 0, size)
                  : form == 2 ? cu.MemsetD32Async(buffer->device, 0, size / 4, stream)
                  : form == 3
                      ? cu_per_thread.MemsetD16Async(buffer->device, 0, size / 2, NULL)
                      : cu.MemsetD2D8Async(buffer->device, size / 2, 0, size / 2, 2, stream));
        EXPECT_OK(cu.CtxSynchronize());
        EXPECT_BYTES(buffer->host, zeroes, size);
    }
}

TEST(a_memset_overwrites_earlier_host_writes)
{
    for_each_registered(SHAPES_PRIVATE, CU_MEMHOSTREGISTER_DEVICEMAP, check_memsets);
}

static void check_downloads(struct buffer *buffer)
{
    CUstream stream = fixture_stream();
    struct request request = request_for(buffer, &cu);
    pattern_fill(buffer->host, buffer->size, 1);
    EXPECT_OK(by_upload(&request));
    EXPECT_OK(cu.CtxSynchronize());

    pattern_fill(buffer->host, buffer->size, 2);
    EXPECT_OK(cu.MemcpyDtoH(buffer->host, request.to, buffer->size));
    EXPECT_PATTERN(buffer->host, buffer->size, 1);

    pattern_fill(buffer->host, buffer->size, 3);
    work_delay(stream);
    EXPECT_OK(cu.MemcpyDtoHAsync(buffer->host, request.to, buffer->size, stream));
    EXPECT_OK(cu.StreamSynchronize(stream));
    EXPECT_PATTERN(buffer->host, buffer->size, 1);
}

TEST(a_download_overwrites_earlier_host_writes)
{
    for_each_registered(SHAPES_ALL, CU_MEMHOSTREGISTER_DEVICEMAP, check_downloads);
    for_each_registered(SHAPES_ALL, 0, check_downloads);
}

static void check_stream_operations(struct buffer *buffer)
{
    CUstream stream = fixture_stream();
    CUresult result = cu.StreamWriteValue32(stream, buffer->device, 7, 0);
    if (result == CUDA_ERROR_NOT_SUPPORTED)
        test_skip("the driver lacks stream memory operations");
    EXPECT_OK(result);
    EXPECT_OK(cu.StreamSynchronize(stream));
    EXPECT_EQ(word_load(buffer->host), 7);

    word_store(buffer->host, 8);
    EXPECT_OK(cu.StreamWriteValue32(stream, buffer->device, 7, 0));
    EXPECT_OK(cu.StreamSynchronize(stream));
    EXPECT_EQ(word_load(buffer->host), 7);

    CUstreamBatchMemOpParams batch[] = {
        {.waitValue = {.operation = CU_STREAM_MEM_OP_WAIT_VALUE_32,
                       .address = buffer->device,
                       .value = 9,
                       .flags = CU_STREAM_WAIT_VALUE_EQ}},
        {.writeValue = {.operation = CU_STREAM_MEM_OP_WRITE_VALUE_32,
                        .address = buffer->device,
                        .value = 7}},
    };
    word_store(buffer->host, 9);
    EXPECT_OK(cu.StreamBatchMemOp(stream, COUNT_OF(batch), batch, 0));
    EXPECT_OK(cu.StreamSynchronize(stream));
    EXPECT_EQ(word_load(buffer->host), 7);
}

TEST(stream_memory_operations_follow_host_writes)
{
    for_each_registered(SHAPES_PRIVATE, CU_MEMHOSTREGISTER_DEVICEMAP, check_stream_operations);
}
