#include "model.h"
#include "process.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* The docs state a race within one mirrored word, so the host keeps this far from queued work. */
enum {
    WORD = 8
};

static const struct span whole_slot = {0, SLOT_SIZE};

static size_t length(struct span span)
{
    return span.end - span.start;
}

#define REQUIRE(actor, result) require(actor, __LINE__, #result, result)

static void require(struct actor *actor, int line, const char *text, long result)
{
    if (result && !actor->failed)
        test_fail(__FILE__, line, "thread %u, operation %llu (%s): %s gave %ld", actor->number,
                  (unsigned long long)actor->done, actor->doing, text, result);
    actor->failed |= result != 0;
}

static void compare(struct actor *actor, const struct slot *slot, struct span span)
{
    const uint8_t *seen = slot->host + span.start, *expected = slot->expected + span.start;
    if (actor->failed || memcmp(seen, expected, length(span)) == 0)
        return;
    FAIL("thread %u, operation %llu (%s): slot %td at %p, registered %zu-%zu, compared from %zu",
         actor->number, (unsigned long long)actor->done, actor->doing, slot - actor->slots,
         (void *)slot->host, slot->registered.start, slot->registered.end, span.start);
    EXPECT_BYTES(seen, expected, length(span));
    actor->failed = true;
}

static size_t pick(struct actor *actor, size_t limit)
{
    return random_below(&actor->random, limit);
}

/* Never empty. Mostly short, and often at an end, where the mirrored edges are. */
static struct span pick_span(struct actor *actor, struct span within)
{
    static const size_t longest[] = {8, 64, 4 * KIB, 4 * KIB, 40 * KIB, SLOT_SIZE};
    size_t limit = longest[pick(actor, COUNT_OF(longest))];
    size_t size = 1 + pick(actor, limit < length(within) ? limit : length(within));
    size_t room = length(within) - size, end = pick(actor, 4);
    size_t start = within.start + (end == 0 ? 0 : end == 1 ? room : pick(actor, room + 1));
    return (struct span){start, start + size};
}

static void drained(struct actor *actor)
{
    for (int i = 0; i < SLOTS_PER_THREAD; i++) {
        compare(actor, &actor->slots[i], actor->slots[i].busy);
        actor->slots[i].busy = (struct span){0, 0};
    }
}

static void synchronize(struct actor *actor, struct slot *unused)
{
    (void)unused;
    CUresult result;
    size_t way = pick(actor, 8);
    if (way < 2)
        REQUIRE(actor, cu.EventRecord(actor->event, actor->stream));
    while ((result = way == 0   ? cu.EventSynchronize(actor->event)
                     : way == 1 ? cu.EventQuery(actor->event)
                     : way == 2 ? cu.StreamQuery(actor->stream)
                     : way == 3 ? cu.CtxSynchronize()
                                : cu.StreamSynchronize(actor->stream)) == CUDA_ERROR_NOT_READY)
        sleep_ns(MILLISECOND / 100);
    REQUIRE(actor, result);
    drained(actor);
}

/* The host's way in: waits only if queued work uses these very bytes. */
static void claim(struct actor *actor, struct slot *slot, struct span span)
{
    if (length(slot->busy) && span.start < slot->busy.end + WORD &&
        slot->busy.start < span.end + WORD)
        synchronize(actor, slot);
}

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

static void host_write(struct actor *actor, struct slot *slot)
{
    struct span span = pick_span(actor, whole_slot);
    claim(actor, slot, span);
    pattern_fill(slot->expected + span.start, length(span), (uint32_t)pick(actor, UINT32_MAX));
    memcpy(slot->host + span.start, slot->expected + span.start, length(span));
}

static void host_read(struct actor *actor, struct slot *slot)
{
    struct span span = pick_span(actor, whole_slot);
    claim(actor, slot, span);
    compare(actor, slot, span);
}

static void system_call(struct actor *actor, struct slot *slot)
{
    struct span span = pick_span(actor, whole_slot);
    ssize_t size = (ssize_t)length(span);
    off_t offset = (off_t)pick(actor, SLOT_SIZE - length(span) + 1);
    claim(actor, slot, span);
    REQUIRE(actor, pread(actor->file, slot->expected + span.start, length(span), offset) - size);
    REQUIRE(actor, pread(actor->file, slot->host + span.start, length(span), offset) - size);
}

static void register_part(struct actor *actor, struct slot *slot)
{
    struct span span = pick_span(actor, whole_slot);
    size_t kind = pick(actor, 4);
    if (kind == 0)
        span = whole_slot;
    else if (kind == 1)
        span = (struct span){pick(actor, 8 * KIB), SLOT_SIZE - pick(actor, 8 * KIB)};
    unsigned flags = pick(actor, 2) ? CU_MEMHOSTREGISTER_DEVICEMAP : 0;
    REQUIRE(actor, cu.MemHostRegister(slot->host + span.start, length(span), flags));
    slot->registered = span;
    slot->device = 0;
}

/* It waits for the GPU itself. */
static void unregister(struct actor *actor, struct slot *slot)
{
    REQUIRE(actor, cu.MemHostUnregister(slot->host + slot->registered.start));
    slot->busy = (struct span){0, 0};
    compare(actor, slot, whole_slot);
    slot->registered = (struct span){0, 0};
}

static void unmap_then_unregister(struct actor *actor, struct slot *slot)
{
    synchronize(actor, slot);
    slot->shared = pick(actor, 3) == 0;
    int sharing = slot->shared ? MAP_SHARED : MAP_PRIVATE;
    REQUIRE(actor, mmap(slot->host, SLOT_SIZE, PROT_READ | PROT_WRITE,
                        sharing | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != slot->host);
    memset(slot->expected, 0, SLOT_SIZE);
    host_write(actor, slot);
    unregister(actor, slot);
}

static void kernel(struct actor *actor, struct slot *slot)
{
    struct span span = lend(actor, slot);
    size_t stride = 1 + pick(actor, 3), value = 1 + pick(actor, 255);
    CUdeviceptr at = device_address(actor, slot, span.start);
    REQUIRE(actor, kernel_launch(actor->kernels->add_u8, actor->stream, at, at,
                                 (length(span) + stride - 1) / stride, stride, value));
    for (size_t i = span.start; i < span.end; i += stride)
        slot->expected[i] += (uint8_t)value;
}

static void gpu_memset(struct actor *actor, struct slot *slot)
{
    struct span span = lend(actor, slot);
    uint8_t value = (uint8_t)pick(actor, 4);
    REQUIRE(actor, cu.MemsetD8Async(device_address(actor, slot, span.start), value, length(span),
                                    actor->stream));
    memset(slot->expected + span.start, value, length(span));
}

static void upload(struct actor *actor, struct slot *slot)
{
    struct span span = lend(actor, slot);
    size_t size = length(span), to = pick(actor, SLOT_SIZE - size + 1);
    REQUIRE(actor,
            cu.MemcpyHtoDAsync(actor->store + to, slot->host + span.start, size, actor->stream));
    memcpy(actor->expected_store + to, slot->expected + span.start, size);
}

static void download(struct actor *actor, struct slot *slot)
{
    struct span span = lend(actor, slot);
    size_t size = length(span), from = pick(actor, SLOT_SIZE - size + 1);
    CUdeviceptr to = slot->device && pick(actor, 2) ? device_address(actor, slot, span.start)
                                                    : client_address(slot->host + span.start);
    REQUIRE(actor, cu.MemcpyAsync(to, actor->store + from, size, actor->stream));
    memcpy(slot->expected + span.start, actor->expected_store + from, size);
}

static void blocking_download(struct actor *actor, struct slot *slot)
{
    struct span span = pick_span(actor, slot->registered);
    synchronize(actor, slot);
    REQUIRE(actor, cu.MemcpyDtoH(slot->host + span.start, actor->store + span.start, length(span)));
    memcpy(slot->expected + span.start, actor->expected_store + span.start, length(span));
    compare(actor, slot, span);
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

static void callback(struct actor *actor, struct slot *slot)
{
    struct span span = lend(actor, slot);
    struct bytes *bytes = malloc(sizeof *bytes);
    if (!bytes)
        abort();
    *bytes = (struct bytes){slot->host + span.start, length(span)};
    REQUIRE(actor, cu.LaunchHostFunc(actor->stream, invert_and_free, bytes));
    invert(&(struct bytes){slot->expected + span.start, length(span)});
}

static void check_in_child(void *argument)
{
    struct actor *actor = argument;
    for (struct slot *slot = actor->slots; slot < actor->slots + SLOTS_PER_THREAD; slot++) {
        compare(actor, slot, (struct span){0, slot->busy.start});
        compare(actor, slot, (struct span){slot->busy.end, SLOT_SIZE});
        if (!slot->shared)
            memset(slot->host, 0xcc, SLOT_SIZE);
    }
}

static void fork_and_check(struct actor *actor, struct slot *unused)
{
    (void)unused;
    REQUIRE(actor, child_finish(child_start(check_in_child, actor)));
}

#define OPERATION(run, weight, needs) \
    {                                 \
#run, run, weight, needs      \
    }

enum need {
    ANY,
    REGISTERED,
    UNREGISTERED,
    UNMAPPABLE
};

static const struct operation {
    const char *name;
    void (*run)(struct actor *, struct slot *);
    size_t weight;
    enum need needs;
} operations[] = {
    OPERATION(host_write, 60, ANY),
    OPERATION(host_read, 30, ANY),
    OPERATION(system_call, 10, ANY),
    OPERATION(synchronize, 25, ANY),
    OPERATION(fork_and_check, 1, ANY),
    OPERATION(register_part, 120, UNREGISTERED),
    OPERATION(unregister, 16, REGISTERED),
    OPERATION(unmap_then_unregister, 10, UNMAPPABLE),
    OPERATION(kernel, 30, REGISTERED),
    OPERATION(gpu_memset, 10, REGISTERED),
    OPERATION(upload, 30, REGISTERED),
    OPERATION(download, 30, REGISTERED),
    OPERATION(blocking_download, 5, REGISTERED),
    OPERATION(callback, 15, REGISTERED),
};

static size_t weight_for(const struct operation *operation, const struct slot *slot)
{
    enum need state = length(slot->registered) ? REGISTERED : UNREGISTERED;
    if (operation->needs == UNMAPPABLE)
        return state == REGISTERED && slot->owns_pages ? operation->weight : 0;
    return operation->needs == ANY || operation->needs == state ? operation->weight : 0;
}

void actor_step(struct actor *actor)
{
    struct slot *slot = &actor->slots[pick(actor, SLOTS_PER_THREAD)];
    size_t total = 0;
    for (size_t i = 0; i < COUNT_OF(operations); i++)
        total += weight_for(&operations[i], slot);

    const struct operation *operation = operations;
    for (size_t ticket = pick(actor, total); ticket >= weight_for(operation, slot); operation++)
        ticket -= weight_for(operation, slot);
    actor->doing = operation->name;
    operation->run(actor, slot);
    actor->done++;
}

void actor_finish(struct actor *actor)
{
    actor->doing = "finishing";
    synchronize(actor, NULL);
    for (struct slot *slot = actor->slots; slot < actor->slots + SLOTS_PER_THREAD; slot++) {
        if (length(slot->registered))
            unregister(actor, slot);
        compare(actor, slot, whole_slot);
    }

    uint8_t *store = actor->slots[0].expected;
    REQUIRE(actor, cu.MemcpyDtoH(store, actor->store, SLOT_SIZE));
    if (!actor->failed)
        EXPECT_BYTES(store, actor->expected_store, SLOT_SIZE);
}
