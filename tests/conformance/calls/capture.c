/* Calls made while a stream is being captured. */
#include "families.h"
#include "graphs.h"

static void begin(int mode)
{
    NEED(cu.StreamBeginCapture(stream, mode));
}

/* Prints whether the capture survived the call. The graph is NULL if it did not. */
static CUgraph end(const char *call, CUresult result)
{
    CUgraph graph = NULL;
    CUresult ended = cu.StreamEndCapture(stream, &graph);

    answer(call, "%d end %d", result, ended);
    return ended == CUDA_SUCCESS ? graph : NULL;
}

static void discard(CUgraph graph_or_null)
{
    if (graph_or_null)
        NEED(cu.GraphDestroy(graph_or_null));
}

static void inspect(const char *call, CUgraph graph_or_null)
{
    CUgraphNode node = NULL;
    size_t count = 0, one = 1;

    if (!graph_or_null)
        return;
    NEED(cu.GraphGetNodes(graph_or_null, NULL, &count));
    answer(text("%s, nodes", call), "%zu", count);
    if (count) {
        NEED(cu.GraphGetRootNodes(graph_or_null, &node, &one));
        answer_node(text("%s, first node", call), node);
    }
    answer_replay(text("%s, replay", call), graph_or_null);
    discard(graph_or_null);
}

#define DURING(mode, name, call) discard((begin(mode), end(name, call)))
#define CAPTURED(name, call) inspect(name, (begin(CU_STREAM_CAPTURE_MODE_GLOBAL), end(name, call)))

static void turn_over(void *unused)
{
    (void)unused;
    range.host[0] = (unsigned char)~range.host[range.size - 1];
}

/* The callback needs what the download wrote, and the upload needs what the callback wrote. */
static CUresult round_trip(void)
{
    NEED(cu.MemcpyDtoHAsync(range.host + range.size - 100, gpu, 100, stream));
    NEED(cu.LaunchHostFunc(stream, turn_over, NULL));
    return cu.MemcpyHtoDAsync(gpu + 100, range.host, 100, stream);
}

static void capture_work(void)
{
    CUDA_MEMCPY2D rows = flatten(download_3d(shape_rows(subject_type())));
    CUDA_MEMCPY3D layers = upload_3d(shape_layers(subject_type()));
    CUdeviceptr aligned = range.address + range_lead();

    CAPTURED("HtoDAsync", cu.MemcpyHtoDAsync(gpu, range.host, range.size, stream));
    CAPTURED("cuMemcpyAsync down", cu.MemcpyAsync(range.address + 1, gpu, range.size - 1, stream));
    CAPTURED("2DAsync down", cu.Memcpy2DAsync(&rows, stream));
    CAPTURED("3DAsync up", cu.Memcpy3DAsync(&layers, stream));
    CAPTURED("memset", cu.MemsetD32Async(aligned, 0x01020304, 2 * range_words(), stream));
    CAPTURED("Write32", cu.StreamWriteValue32(stream, aligned, 7, 0));
    CAPTURED("round trip", round_trip());
    DURING(CU_STREAM_CAPTURE_MODE_GLOBAL, "too long",
           cu.MemcpyHtoDAsync(gpu, range.host, range.size + 1, stream));
}

static void capture_questions(void)
{
    const int global = CU_STREAM_CAPTURE_MODE_GLOBAL;
    CUmemcpyAttributes in_order = {.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};
    size_t first = 0;
    CUdeviceptr address = 0;
    unsigned value = 0;

    DURING(global, "flags", cu.MemHostGetFlags(&value, range.host));
    DURING(global, "attribute",
           cu.PointerGetAttribute(&value, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, range.address));
    DURING(global, "upload in another stream",
           cu.MemcpyHtoDAsync(gpu, range.host, range.size, CU_STREAM_PER_THREAD));
    NEED(cu.CtxSynchronize());
    DURING(global, "batch",
           cu.MemcpyBatchAsync(&gpu, &range.address, &range.size, 1, &in_order, &first, 1, stream));
    DURING(global, "PeerAsync",
           cu.MemcpyPeerAsync(gpu, context, range.address, context, range.size, stream));
    DURING(global, "device pointer", cu.MemHostGetDevicePointer(&address, range.host, 0));
    DURING(global, "unregister", cu.MemHostUnregister(range.host));
}

static void capture_registration(const char *name, int mode)
{
    unsigned char *pages = pages_map(LARGE);
    void *pinned = NULL;

    transcript_subject(name);
    DURING(mode, "register", cu.MemHostRegister(pages, LARGE, CU_MEMHOSTREGISTER_DEVICEMAP));
    answer_code("register afterwards", cu.MemHostRegister(pages, LARGE, 0));
    DURING(mode, "unregister", cu.MemHostUnregister(pages));
    answer_code("unregister afterwards", cu.MemHostUnregister(pages));
    DURING(mode, "pageable copy", cu.MemcpyHtoDAsync(gpu, pages, 100, stream));
    DURING(mode, "cuMemHostAlloc", cu.MemHostAlloc(&pinned, BIG_PAGE, 0));
    if (pinned)
        NEED(cu.MemFreeHost(pinned));
    pages_unmap(pages, LARGE);
}

/* What the shim must not do on its own account, and so what the simulated driver must punish. */
static void capture_traps(void)
{
    const int relaxed = CU_STREAM_CAPTURE_MODE_RELAXED;
    CUcontext found = NULL;
    unsigned flags = 0;
    int status = 0;

    DURING(CU_STREAM_CAPTURE_MODE_GLOBAL, "query another", cu.StreamQuery(CU_STREAM_PER_THREAD));
    DURING(relaxed, "relaxed, query another", cu.StreamQuery(CU_STREAM_PER_THREAD));
    DURING(relaxed, "cuCtxSynchronize", cu.CtxSynchronize());
    DURING(relaxed, "its own flags", cu.StreamGetFlags(stream, &flags));
    DURING(relaxed, "its own context", cu.StreamGetCtx(stream, &found));
    DURING(relaxed, "query the legacy stream", cu.StreamQuery(NULL));
    DURING(relaxed, "the legacy stream's context", cu.StreamGetCtx(NULL, &found));
    DURING(relaxed, "the legacy stream's flags", cu.StreamGetFlags(NULL, &flags));
    DURING(relaxed, "the legacy stream's status", cu.StreamIsCapturing(NULL, &status));
}

static void capture_blocking_stream(void)
{
    NEED(cu.StreamDestroy(stream));
    NEED(cu.StreamCreate(&stream, 0));
    transcript_subject("blocking stream");
    capture_traps();
}

void capture_calls(void)
{
    for_each_subject(capture_work);
    for_each_subject(capture_questions);
    capture_registration("global", CU_STREAM_CAPTURE_MODE_GLOBAL);
    capture_registration("thread-local", CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    capture_registration("relaxed", CU_STREAM_CAPTURE_MODE_RELAXED);
    transcript_subject("non-blocking stream");
    capture_traps();
    capture_blocking_stream();
}
