/* The GPU work that a thread of the model queues, and the streams that it uses. */
#include "model.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* Synchronizing the context would invalidate another thread's capture. */
static pthread_rwlock_t captures = PTHREAD_RWLOCK_INITIALIZER;

/* The GPU's way in: part of the registered range, which stays busy until the stream drains. */
static struct span lend(struct actor *actor, struct slot *slot)
{
    struct span span = pick_span(actor, slot->registered), *busy = &slot->busy;
    if (!length(*busy))
        *busy = span;
    busy->start = span.start < busy->start ? span.start : busy->start;
    busy->end = span.end > busy->end ? span.end : busy->end;
    return span;
}

static CUdeviceptr device_address(struct actor *actor, struct slot *slot, size_t offset)
{
    if (!slot->device)
        REQUIRE(actor,
                cu.MemHostGetDevicePointer(&slot->device, slot->host + slot->registered.start, 0));
    return slot->device + (offset - slot->registered.start);
}

/* It always draws, so that a capture made anew gets the same numbers as the first. */
static CUdeviceptr either_address(struct actor *actor, struct slot *slot, size_t offset)
{
    return pick(actor, 2) && slot->device ? device_address(actor, slot, offset)
                                          : client_address(slot->host + offset);
}

void queue_kernel(struct actor *actor, struct slot *slot)
{
    struct span span = lend(actor, slot);
    size_t stride = 1 + pick(actor, 3), value = 1 + pick(actor, 255);
    CUdeviceptr at = device_address(actor, slot, span.start);
    REQUIRE(actor, kernel_launch(actor->kernels->add_u8, actor->stream, at, at,
                                 (length(span) + stride - 1) / stride, stride, value));
    for (size_t i = span.start; i < span.end; i += stride)
        slot->expected[i] += (uint8_t)value;
}

void queue_reading_kernel(struct actor *actor, struct slot *slot)
{
    struct span span = lend(actor, slot);
    size_t size = length(span), to = pick(actor, SLOT_SIZE - size + 1);
    REQUIRE(actor, kernel_launch(actor->kernels->add_u8, actor->stream, actor->store + to,
                                 device_address(actor, slot, span.start), size, 1, 0));
    memcpy(actor->expected_store + to, slot->expected + span.start, size);
}

void queue_memset(struct actor *actor, struct slot *slot)
{
    struct span span = lend(actor, slot);
    uint8_t value = (uint8_t)pick(actor, 4);
    REQUIRE(actor, cu.MemsetD8Async(device_address(actor, slot, span.start), value, length(span),
                                    actor->stream));
    memset(slot->expected + span.start, value, length(span));
}

void queue_upload(struct actor *actor, struct slot *slot)
{
    struct span span = lend(actor, slot);
    size_t size = length(span), to = pick(actor, SLOT_SIZE - size + 1);
    REQUIRE(actor,
            cu.MemcpyHtoDAsync(actor->store + to, slot->host + span.start, size, actor->stream));
    memcpy(actor->expected_store + to, slot->expected + span.start, size);
}

void queue_download(struct actor *actor, struct slot *slot)
{
    struct span span = lend(actor, slot);
    size_t size = length(span), from = pick(actor, SLOT_SIZE - size + 1);
    CUdeviceptr to = either_address(actor, slot, span.start);
    REQUIRE(actor, cu.MemcpyAsync(to, actor->store + from, size, actor->stream));
    memcpy(slot->expected + span.start, actor->expected_store + from, size);
}

/* A download that leaves the bytes between its rows alone. */
void queue_rows(struct actor *actor, struct slot *slot)
{
    struct span span = lend(actor, slot);
    size_t pitch = 1 + pick(actor, length(span)), width = 1 + pick(actor, pitch);
    CUDA_MEMCPY2D copy = {.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                          .srcDevice = actor->store,
                          .srcPitch = width,
                          .dstMemoryType = CU_MEMORYTYPE_HOST,
                          .dstHost = slot->host + span.start,
                          .dstPitch = pitch,
                          .WidthInBytes = width,
                          .Height = length(span) / pitch};
    REQUIRE(actor, cu.Memcpy2DAsync(&copy, actor->stream));
    for (size_t y = 0; y < copy.Height; y++)
        memcpy(slot->expected + span.start + y * pitch, actor->expected_store + y * width, width);
}

void queue_copy_across(struct actor *actor, struct slot *slot)
{
    struct slot *source = &actor->slots[pick(actor, SLOTS_PER_THREAD)];
    if (source == slot || !length(source->registered))
        return;

    struct span to = lend(actor, slot), from = lend(actor, source);
    size_t size = length(to) < length(from) ? length(to) : length(from);
    CUdeviceptr target = either_address(actor, slot, to.start);
    REQUIRE(actor,
            cu.MemcpyAsync(target, either_address(actor, source, from.start), size, actor->stream));
    memcpy(slot->expected + to.start, source->expected + from.start, size);
}

const void *queue_flag(struct actor *actor, struct slot *slot, uint32_t value)
{
    const void *word = actor->flag;
    CUdeviceptr flag = client_address(word);
    size_t way = pick(actor, 3);

    if (length(slot->registered) && !slot->read_only && pick(actor, 2)) {
        struct span span = lend(actor, slot);
        size_t at = span.start + -(uintptr_t)(slot->host + span.start) % sizeof value;
        if (at + sizeof value <= span.end) {
            word = slot->host + at;
            flag = device_address(actor, slot, at);
            memcpy(slot->expected + at, &value, sizeof value);
        }
    }
    static const char *const names[2][3] = {
        {"pinned flag, written", "pinned flag, set", "pinned flag, copied"},
        {"registered flag, written", "registered flag, set", "registered flag, copied"}};
    actor->doing = names[word != actor->flag][way];
    if (way < 2) {
        /* Today's real driver refuses the memory operations of CUDA 10.2, as a Nano does. */
        bool writes = way == 0 && (sim_is_present() || !getenv("PINSHIM_BOARD_API"));
        REQUIRE(actor, writes ? cu.StreamWriteValue32(actor->stream, flag, value, 0)
                              : cu.MemsetD32Async(flag, value, 1, actor->stream));
    } else {
        REQUIRE(actor,
                kernel_launch(actor->kernels->fill_u32, actor->stream, actor->store, 1, value, 0));
        REQUIRE(actor, cu.MemcpyAsync(flag, actor->store, sizeof value, actor->stream));
        memcpy(actor->expected_store, &value, sizeof value);
    }
    return word;
}

struct bytes {
    uint8_t *start;
    size_t size;
};

static void invert(void *argument)
{
    struct bytes *bytes = argument;
    for (size_t i = 0; i < bytes->size; i++)
        bytes->start[i] ^= 0xff;
}

static void invert_and_free(void *bytes)
{
    invert(bytes);
    free(bytes);
}

void queue_callback(struct actor *actor, struct slot *slot)
{
    struct span span = lend(actor, slot);
    struct bytes *bytes = malloc(sizeof *bytes);
    if (!bytes)
        abort();
    *bytes = (struct bytes){slot->host + span.start, length(span)};
    REQUIRE(actor, cu.LaunchHostFunc(actor->stream, invert_and_free, bytes));
    invert(&(struct bytes){slot->expected + span.start, length(span)});
}

/* The model takes the work as done. */
static CUgraph capture(struct actor *actor, struct slot *slot, bool runs_once)
{
    enum {
        FIRST_REPLAYABLE = 1, /* a callback frees its data */
        FIRST_GPU_WRITER = 3
    };
    static operation_fn *const kinds[] = {
        queue_callback,       [FIRST_REPLAYABLE] = queue_upload,
        queue_reading_kernel, [FIRST_GPU_WRITER] = queue_kernel,
        queue_memset,         queue_download,
        queue_rows,
    };
    size_t first = runs_once ? 0 : FIRST_REPLAYABLE;
    size_t end = slot->read_only ? FIRST_GPU_WRITER : COUNT_OF(kinds);
    CUstream stream = actor->stream;
    CUgraph graph = NULL;

    pthread_rwlock_rdlock(&captures);
    actor->stream = actor->stream_for_captures;
    REQUIRE(actor, cu.StreamBeginCapture(actor->stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    for (size_t left = 1 + pick(actor, 3); left--;)
        kinds[first + pick(actor, end - first)](actor, slot);
    REQUIRE(actor, cu.StreamEndCapture(actor->stream, &graph));
    actor->stream = stream;
    pthread_rwlock_unlock(&captures);
    return graph;
}

/*
 * The host writes between the launches, and the same capture, made anew, tells the model what the
 * next will do. The graph is destroyed while it may still be running.
 */
static void launch_graph(struct actor *actor, struct slot *slot, size_t replays)
{
    uint64_t random_at_capture = actor->random;
    CUgraph graph = capture(actor, slot, !replays);
    CUgraphExec executable = NULL;

    REQUIRE(actor, cu.GraphInstantiate(&executable, graph, NULL, NULL, 0));
    REQUIRE(actor, cu.GraphLaunch(executable, actor->stream));
    while (replays--) {
        host_write(actor, slot);

        uint64_t random = actor->random;
        actor->random = random_at_capture;
        REQUIRE(actor, cu.GraphDestroy(capture(actor, slot, false)));
        actor->random = random;
        REQUIRE(actor, cu.GraphLaunch(executable, actor->stream));
    }
    REQUIRE(actor, cu.GraphExecDestroy(executable));
    REQUIRE(actor, cu.GraphDestroy(graph));
}

void queue_graph(struct actor *actor, struct slot *slot)
{
    launch_graph(actor, slot, 0);
}

void replay_graph(struct actor *actor, struct slot *slot)
{
    launch_graph(actor, slot, 1 + pick(actor, 3));
}

CUevent record_event(struct actor *actor)
{
    CUevent event = actor->events[pick(actor, COUNT_OF(actor->events))];

    REQUIRE(actor, cu.EventRecord(event, actor->stream));
    return event;
}

CUresult synchronize_context(void)
{
    pthread_rwlock_wrlock(&captures);

    CUresult result = cu.CtxSynchronize();
    pthread_rwlock_unlock(&captures);
    return result;
}

void leave_stream(struct actor *actor)
{
    if (actor->stream != CU_STREAM_LEGACY && actor->stream != CU_STREAM_PER_THREAD)
        REQUIRE(actor, cu.StreamDestroy(actor->stream));
}

/* The new stream waits for the old one, which is destroyed with its work unfinished. */
void change_stream(struct actor *actor, struct slot *unused)
{
    (void)unused;
    size_t kind = pick(actor, 6);
    CUevent event = record_event(actor);
    leave_stream(actor);
    if (kind < 2)
        actor->stream = kind ? CU_STREAM_LEGACY : CU_STREAM_PER_THREAD;
    else
        REQUIRE(actor, cu.StreamCreate(&actor->stream, kind == 2 ? 0 : CU_STREAM_NON_BLOCKING));
    REQUIRE(actor, cu.StreamWaitEvent(actor->stream, event, 0));
}
