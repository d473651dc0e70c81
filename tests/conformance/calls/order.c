/* When a queued call reads and writes a range, and which calls let the host see the result. */
#include <semaphore.h>
#include <time.h>
#include <unistd.h>

#include "families.h"
#include "shapes.h"

enum {
    GATE_DEADLINE_SECONDS = 5,
    SMALL_COPY = 4096
};

/* A callback holds the stream until the gate opens, and then overwrites `bytes`. */
static struct {
    sem_t open;
    void *bytes;
    size_t size;
    bool timed_out;
} gate;

static uint32_t seen_by_callback;

static void wait_then_overwrite(void *unused)
{
    struct timespec deadline;

    (void)unused;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += GATE_DEADLINE_SECONDS;
    gate.timed_out = sem_timedwait(&gate.open, &deadline) != 0;
    fill(gate.bytes, gate.size, 9);
}

static void gate_close(void *bytes, size_t size)
{
    NEED(sem_init(&gate.open, 0, 0));
    gate.bytes = bytes;
    gate.size = size;
    NEED(cu.LaunchHostFunc(stream, wait_then_overwrite, NULL));
}

/* The call's own result, or NOT_READY if it waited for the stream. */
static CUresult gate_open(CUresult result)
{
    sem_post(&gate.open);
    NEED(cu.StreamSynchronize(stream));
    return gate.timed_out ? CUDA_ERROR_NOT_READY : result;
}

#define BEHIND_CALLBACK(name, call) \
    BLOCKING(name " behind a callback", (gate_close(range.host, range.size), gate_open(call)))

static void queue_behind_callback(void)
{
    CUDA_MEMCPY2D rows = flatten(upload_3d(shape_rows(subject_type())));
    CUDA_MEMCPY3D layers = download_3d(shape_layers(subject_type()));
    CUmemcpyAttributes in_order = {.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};
    size_t first = 0;

    BEHIND_CALLBACK("HtoDAsync", cu.MemcpyHtoDAsync(gpu, range.host, range.size, stream));
    BEHIND_CALLBACK("short cuMemcpyAsync", cu.MemcpyAsync(gpu, range.address, 64, stream));
    BEHIND_CALLBACK("DtoHAsync", cu.MemcpyDtoHAsync(range.host + 9, gpu, range.size - 9, stream));
    BEHIND_CALLBACK("2DAsync up", cu.Memcpy2DAsync(&rows, stream));
    BEHIND_CALLBACK("3DAsync down", cu.Memcpy3DAsync(&layers, stream));
    BEHIND_CALLBACK("batch", cu.MemcpyBatchAsync(&gpu, &range.address, &range.size, 1, &in_order,
                                                 &first, 1, stream));
    BEHIND_CALLBACK("memset", cu.MemsetD8Async(range.address + 9, 1, range.size / 2, stream));
}

static void look(void *unused)
{
    (void)unused;
    seen_by_callback = digest(range.host, range.size);
}

static void look_with_status(CUstream queue, CUresult status, void *unused)
{
    (void)queue;
    if (status == CUDA_SUCCESS)
        look(unused);
}

static void download(void)
{
    NEED(cu.MemcpyAsync(range.address, gpu, range.size, stream));
}

static CUresult poll_until_ready(CUevent event_or_null)
{
    for (;;) {
        CUresult result = event_or_null ? cu.EventQuery(event_or_null) : cu.StreamQuery(stream);
        if (result != CUDA_ERROR_NOT_READY)
            return result;
        usleep(200);
    }
}

static CUevent download_and_record(CUevent event)
{
    download();
    NEED(cu.EventRecord(event, stream));
    return event;
}

static CUresult wait_by_blocking_copy(CUevent event)
{
    unsigned char byte;

    NEED(cu.StreamWaitEvent(NULL, event, 0));
    return cu.MemcpyDtoH(&byte, gpu, 1);
}

static void learn_of_completion(void)
{
    CUevent event = NULL;

    NEED(cu.EventCreate(&event, CU_EVENT_DISABLE_TIMING));
    BLOCKING("cuStreamQuery", (download(), poll_until_ready(NULL)));
    BLOCKING("cuEventQuery", poll_until_ready(download_and_record(event)));
    BLOCKING("cuEventSynchronize", cu.EventSynchronize(download_and_record(event)));
    BLOCKING("an unrelated blocking copy", wait_by_blocking_copy(download_and_record(event)));
    NEED(cu.EventDestroy(event));
    QUEUED("cuLaunchHostFunc", (download(), cu.LaunchHostFunc(stream, look, NULL)));
    answer("cuLaunchHostFunc saw", "%08x", seen_by_callback);
    QUEUED("cuStreamAddCallback",
           (download(), cu.StreamAddCallback(stream, look_with_status, NULL, 0)));
    answer("cuStreamAddCallback saw", "%08x", seen_by_callback);
}

static void all_orders(void)
{
    queue_behind_callback();
    learn_of_completion();
}

void order_calls(void)
{
    unsigned char *pageable = pages_map(SMALL_COPY);
    uint32_t old_bytes = digest(pageable, SMALL_COPY);

    gate_close(pageable, SMALL_COPY);
    CUresult result = gate_open(cu.MemcpyHtoDAsync(gpu, pageable, SMALL_COPY, stream));
    answer("pageable HtoDAsync behind a callback", "%d old bytes %s", result,
           yes_or_no(gpu_digest(SMALL_COPY) == old_bytes));
    pages_unmap(pageable, SMALL_COPY);
    for_each_subject(all_orders);
}
