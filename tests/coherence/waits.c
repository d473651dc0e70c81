/* The host sees the GPU's writes as soon as any call lets it know that the work has finished. */
#include "process.h"
#include "work.h"

/* Made before the work is queued, so that the wait is the only call after it. */
struct waiter {
    const struct client_calls *calls;
    CUstream stream;
    CUevent start, end;
    CUdeviceptr spare;
    uint32_t *pinned;
    uint32_t pageable;
};

static CUresult by_context(struct waiter *w)
{
    return w->calls->CtxSynchronize();
}

static CUresult by_named_context(struct waiter *w)
{
    REQUIRE_CALL(cu.CtxSynchronize_v2);
    return w->calls->CtxSynchronize_v2(fixture_context());
}

static CUresult by_stream(struct waiter *w)
{
    return w->calls->StreamSynchronize(w->stream);
}

static CUresult by_event(struct waiter *w)
{
    return w->calls->EventSynchronize(w->end);
}

static CUresult by_waiting_stream(struct waiter *w)
{
    CUstream other = fixture_stream();
    EXPECT_OK(w->calls->StreamWaitEvent(other, w->end, 0));
    return w->calls->StreamSynchronize(other);
}

static CUresult by_stream_query(struct waiter *w)
{
    return w->calls->StreamQuery(w->stream);
}

static CUresult by_event_query(struct waiter *w)
{
    return w->calls->EventQuery(w->end);
}

static CUresult by_elapsed_time(struct waiter *w)
{
    float milliseconds;
    return w->calls->EventElapsedTime(&milliseconds, w->start, w->end);
}

static CUresult by_download(struct waiter *w)
{
    return w->calls->MemcpyDtoH(&w->pageable, w->spare, sizeof w->pageable);
}

static CUresult by_pinned_upload(struct waiter *w)
{
    return w->calls->MemcpyHtoD(w->spare, w->pinned, sizeof *w->pinned);
}

static CUresult by_copy(struct waiter *w)
{
    return w->calls->Memcpy(client_address(w->pinned), w->spare, sizeof *w->pinned);
}

static CUresult by_2d_download(struct waiter *w)
{
    CUDA_MEMCPY2D copy = {.WidthInBytes = sizeof w->pageable, .Height = 1};
    copy.srcMemoryType = CU_MEMORYTYPE_DEVICE;
    copy.srcDevice = w->spare;
    copy.dstMemoryType = CU_MEMORYTYPE_HOST;
    copy.dstHost = &w->pageable;
    copy.srcPitch = copy.dstPitch = sizeof w->pageable;
    return w->calls->Memcpy2D(&copy);
}

/* Whatever its name says, this one has finished when it returns. */
static CUresult by_async_pageable_download(struct waiter *w)
{
    return w->calls->MemcpyDtoHAsync(&w->pageable, w->spare, sizeof w->pageable, w->stream);
}

static CUresult by_pinned_memset(struct waiter *w)
{
    return w->calls->MemsetD32(client_address(w->pinned), 1, 1);
}

static CUresult by_free(struct waiter *w)
{
    CUresult result = w->calls->MemFree(w->spare);
    w->spare = 0;
    return result;
}

static CUresult by_free_host(struct waiter *w)
{
    CUresult result = w->calls->MemFreeHost(w->pinned);
    w->pinned = NULL;
    return result;
}

static void waiter_open(struct waiter *w)
{
    EXPECT_OK(cu.EventCreate(&w->start, 0));
    EXPECT_OK(cu.EventCreate(&w->end, 0));
    EXPECT_OK(cu.MemAlloc(&w->spare, sizeof(uint32_t)));
    EXPECT_OK(cu.MemHostAlloc((void **)&w->pinned, sizeof *w->pinned, CU_MEMHOSTALLOC_DEVICEMAP));
    EXPECT_OK(cu.EventRecord(w->start, w->stream));
}

static void waiter_close(struct waiter *w)
{
    EXPECT_OK(cu.EventDestroy(w->start));
    EXPECT_OK(cu.EventDestroy(w->end));
    if (w->spare)
        EXPECT_OK(cu.MemFree(w->spare));
    if (w->pinned)
        EXPECT_OK(cu.MemFreeHost(w->pinned));
}

static CUresult (*wait_call)(struct waiter *);

/* A background sweep could hide a missing pull once, but hardly in each of several rounds. */
static void check_wait(struct buffer *buffer)
{
    for (int round = 0; round < 4; round++) {
        struct waiter waiter = {.calls = round % 2 ? &cu_per_thread : &cu,
                                .stream = round % 2 ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY};
        uint32_t first = work_next_value();
        test_note("%s, round %d", buffer->name, round);
        waiter_open(&waiter);
        if (round < 2)
            work_delay(waiter.stream);
        work_ramp(buffer, waiter.stream, first);
        EXPECT_OK(cu.EventRecord(waiter.end, waiter.stream));

        CUresult result;
        while ((result = wait_call(&waiter)) == CUDA_ERROR_NOT_READY)
            sleep_ns(MILLISECOND / 50);
        EXPECT_OK(result);
        EXPECT_EQ(ramp_errors(buffer->host, buffer->size, first), 0);
        waiter_close(&waiter);
    }
}

#define TEST_WAIT(name, call)                                                                      \
    TEST(name##_shows_gpu_writes)                                                                  \
    {                                                                                              \
        wait_call = call;                                                                          \
        for_each_registered(SHAPE_SMALL | SHAPE_RAGGED, CU_MEMHOSTREGISTER_DEVICEMAP, check_wait); \
    }

TEST_WAIT(context_synchronize, by_context)
TEST_WAIT(context_synchronize_v2, by_named_context)
TEST_WAIT(stream_synchronize, by_stream)
TEST_WAIT(event_synchronize, by_event)
TEST_WAIT(synchronizing_a_waiting_stream, by_waiting_stream)
TEST_WAIT(stream_query, by_stream_query)
TEST_WAIT(event_query, by_event_query)
TEST_WAIT(elapsed_time, by_elapsed_time)
TEST_WAIT(unrelated_download, by_download)
TEST_WAIT(unrelated_pinned_upload, by_pinned_upload)
TEST_WAIT(unrelated_copy, by_copy)
TEST_WAIT(unrelated_2d_download, by_2d_download)
TEST_WAIT(unrelated_async_pageable_download, by_async_pageable_download)
TEST_WAIT(unrelated_pinned_memset, by_pinned_memset)
TEST_WAIT(free, by_free)
TEST_WAIT(free_host, by_free_host)

static void check_unregister(struct buffer *buffer)
{
    CUstream stream = fixture_stream();
    buffer_register(buffer, CU_MEMHOSTREGISTER_DEVICEMAP);
    work_delay(stream);
    work_ramp(buffer, stream, 77);
    buffer_unregister(buffer);
    EXPECT_EQ(ramp_errors(buffer->host, buffer->size, 77), 0);
    buffer_expect_margins(buffer);
}

TEST(unregister_shows_gpu_writes)
{
    for_each_shape(SHAPES_ALL, check_unregister);
}

static void check_unrelated_unregister(struct buffer *buffer)
{
    struct buffer other = buffer_create(SHAPE_SMALL);
    buffer_register(&other, CU_MEMHOSTREGISTER_DEVICEMAP);
    work_delay(NULL);
    work_ramp(buffer, NULL, 78);
    buffer_unregister(&other);
    EXPECT_EQ(ramp_errors(buffer->host, buffer->size, 78), 0);
}

TEST(unregistering_another_range_shows_gpu_writes)
{
    for_each_registered(SHAPES_PRIVATE, CU_MEMHOSTREGISTER_DEVICEMAP, check_unrelated_unregister);
}

/* The kernel's end is learnt from the driver's own pinned memory, which the shim cannot see. */
static void check_context_end(CUresult (*end)(CUcontext), CUcontext context)
{
    struct kernels kernels;
    void *finished = NULL;
    struct buffer buffers[] = {buffer_create(SHAPE_SMALL), buffer_create(SHAPE_RAGGED)};
    EXPECT_OK(cu.CtxSetCurrent(context));
    EXPECT_OK(kernels_load(&kernels));
    EXPECT_OK(cu.MemHostAlloc(&finished, sizeof(uint32_t), CU_MEMHOSTALLOC_DEVICEMAP));
    word_store(finished, 0);
    for (struct buffer *b = buffers; b < buffers + COUNT_OF(buffers); b++)
        buffer_register(b, CU_MEMHOSTREGISTER_DEVICEMAP);
    for (struct buffer *b = buffers; b < buffers + COUNT_OF(buffers); b++)
        EXPECT_OK(kernel_launch(kernels.fill_u32, NULL, b->device, b->size / 4, 79, 1));
    EXPECT_OK(kernel_launch(kernels.count_u32, NULL, client_address(finished), 1, 1, 0));
    EXPECT(word_await(finished, 1));
    EXPECT_OK(end(context));

    for (struct buffer *b = buffers; b < buffers + COUNT_OF(buffers); b++) {
        EXPECT_EQ(ramp_errors(b->host, b->size, 79), 0);
        buffer_expect_margins(b);
        expect_ordinary(b->pages, b->pages_size, "rw-p");
    }
}

static CUcontext new_primary_context(void)
{
    CUcontext context = NULL;
    fixture_driver();
    EXPECT_OK(cu.DevicePrimaryCtxRetain(&context, 0));
    return context;
}

static CUresult end_by_release(CUcontext context)
{
    (void)context;
    return cu.DevicePrimaryCtxRelease(0);
}

static CUresult end_by_reset(CUcontext context)
{
    (void)context;
    return cu.DevicePrimaryCtxReset(0);
}

TEST_ALONE(the_end_of_a_context_shows_gpu_writes)
{
    CUcontext context = NULL;
    fixture_driver();
    EXPECT_OK(cu.CtxCreate(&context, CU_CTX_MAP_HOST, 0));
    check_context_end(cu.CtxDestroy, context);
    check_context_end(end_by_release, new_primary_context());
    check_context_end(end_by_reset, new_primary_context());
}
