#include "board/sim/transfer.h"

#include <sys/mman.h>

#include "board/sim/address.h"
#include "board/sim/capture.h"
#include "board/sim/context.h"
#include "board/sim/queue.h"
#include "board/sim/region.h"

/* A real driver makes the caller wait from this size on, though it has begun to read. */
#define WAITS_FROM (8 * MIB)
/* A real driver takes 10 kB of pinned memory with it when it queues an upload, and 1 MB not. */
#define CARRIED_UP_TO (64 * KIB)
/* Above this the source is not set aside, to spare memory. */
#define MAX_STAGED (64 * MIB)

/* Reads the source now, without the lock: a fault in it may wait for another thread's call. */
static CUresult queue_staged(CUstream stream, const struct copy *copy, size_t size)
{
    char *staging = pages_new(size);
    if (!staging)
        return CUDA_ERROR_OUT_OF_MEMORY;
    struct side staged = {(uintptr_t)staging, copy->width, copy->width * copy->height, true, true};
    struct copy read = *copy;
    struct work write = {WORK_COPY, .copy = *copy};
    read.to = write.copy.from = staged;

    object_retain(stream);
    pthread_mutex_unlock(&sim_lock);
    work_run_copy(&read, stream->object.context);
    pthread_mutex_lock(&sim_lock);
    CUresult result = queue_add(stream, &write);
    if (result)
        munmap(staging, size);
    else
        stream->last->staging = (struct span){staged.address, size};
    if (!result && size >= WAITS_FROM)
        result = queue_finish(stream);
    object_release(stream);
    return result;
}

CUresult transfer_queue(CUstream stream, const struct copy *copy, bool read_source_now, bool wait)
{
    size_t size = copy->width * copy->height * copy->depth;
    if (read_source_now && !wait && size <= MAX_STAGED)
        return queue_staged(stream, copy, size);
    TRY(queue_add(stream, &(struct work){WORK_COPY, .copy = *copy}));
    return wait || read_source_now ? queue_finish(stream) : CUDA_SUCCESS;
}

/* A small upload on an empty stream is read at once, whatever other streams it must wait for. */
static bool is_carried(const struct copy *copy, CUstream stream)
{
    return copy->from.on_host && !copy->to.on_host && copy->height == 1 && copy->depth == 1 &&
           copy->width <= CARRIED_UP_TO && queue_held_only_by_rule(stream);
}

/* A blocking form cannot be captured, and only a per-thread stream lets it meet a capture. */
static CUresult open_stream(struct timing *timing)
{
    return (timing->asynchronous ? stream_open : stream_open_outside_capture)(&timing->stream);
}

CUresult copy_3d(const CUDA_MEMCPY3D *params, struct timing timing)
{
    struct step step;
    const struct copy *copy = &step.work.copy;

    if (!params)
        return CUDA_ERROR_INVALID_VALUE;
    TRY(open_stream(&timing));
    TRY(step_transfer(&step, params));
    if (shape_is_empty(params))
        return CUDA_SUCCESS;
    if (timing.stream->capture)
        return capture_add(timing.stream, &step);
    /* Between two host buffers every form waits, and between two device buffers none does. */
    bool wait = timing.asynchronous ? copy->to.pageable || (copy->from.on_host && copy->to.on_host)
                                    : copy->from.on_host || copy->to.on_host;
    bool read_now = copy->from.pageable || is_carried(copy, timing.stream);
    return transfer_queue(timing.stream, copy, read_now, wait);
}

CUresult copy_1d(struct operand to, struct operand from, size_t size, struct timing timing)
{
    CUDA_MEMCPY3D params = shape_describe(to, from, size, 1, 1);
    return copy_3d(&params, timing);
}

CUresult copy_2d(const CUDA_MEMCPY2D *params, struct timing timing)
{
#define SAME(field) .field = params->field
    if (!params)
        return CUDA_ERROR_INVALID_VALUE;
    CUDA_MEMCPY3D deep = {SAME(srcXInBytes),   SAME(srcY),        SAME(srcMemoryType),
                          SAME(srcHost),       SAME(srcDevice),   SAME(srcArray),
                          SAME(srcPitch),      SAME(dstXInBytes), SAME(dstY),
                          SAME(dstMemoryType), SAME(dstHost),     SAME(dstDevice),
                          SAME(dstArray),      SAME(dstPitch),    SAME(WidthInBytes),
                          SAME(Height),        .Depth = 1};
    return copy_3d(&deep, timing);
#undef SAME
}

CUresult copy_peer(CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context,
                   size_t size, struct timing timing)
{
    TRY(context_resolve(&to_context));
    TRY(context_resolve(&from_context));
    TRY(stream_open_outside_capture(&(CUstream){timing.stream}));
    return copy_1d(DEVICE(to), DEVICE(from), size, timing);
}

CUresult fill(CUdeviceptr to, size_t pitch, unsigned value, unsigned element, size_t width,
              size_t height, struct timing timing)
{
    struct step step;
    TRY(open_stream(&timing));
    TRY(step_fill(&step, &(CUDA_MEMSET_NODE_PARAMS){to, pitch, value, element, width, height}));
    if (!width || !height)
        return CUDA_SUCCESS;
    TRY(stream_submit(timing.stream, &step));
    /* The blocking form waits only if it fills host memory. */
    if (timing.asynchronous || region_at_device(step.work.fill.dst)->kind == REGION_DEVICE)
        return CUDA_SUCCESS;
    return queue_finish(timing.stream);
}
