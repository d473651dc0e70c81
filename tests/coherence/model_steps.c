/* What a thread of the model does on the host, and how it picks its next operation. */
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

void actor_require(struct actor *actor, const char *file, int line, const char *text, long result)
{
    if (result && !actor->failed)
        test_fail(file, line, "thread %u, operation %llu (%s): %s gave %ld", actor->number,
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

struct span pick_span(struct actor *actor, struct span within)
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
    CUevent event = way < 2 ? record_event(actor) : NULL;
    while ((result = way == 0   ? cu.EventSynchronize(event)
                     : way == 1 ? cu.EventQuery(event)
                     : way == 2 ? cu.StreamQuery(actor->stream)
                     : way == 3 ? synchronize_context()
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

void host_write(struct actor *actor, struct slot *slot)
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
    /* Never for a page that others write, nor for a file's, which can hang a real driver. */
    slot->read_only = slot->owns_pages && !slot->shared && pick(actor, 3) == 0;
    if (slot->read_only)
        flags |= CU_MEMHOSTREGISTER_READ_ONLY;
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

/* The flag orders these reads, which no sanitizer sees. */
__attribute__((no_sanitize_thread)) static size_t count_old_bytes(const struct slot *slot)
{
    size_t count = 0;
    for (size_t i = slot->busy.start; i < slot->busy.end; i++)
        count += slot->host[i] != slot->expected[i];
    return count;
}

/* All queued work has had its effect when the flag shows, with no CUDA call to wait. */
static void poll_flag(struct actor *actor, struct slot *slot)
{
    uint32_t value = (uint32_t)pick(actor, UINT32_MAX);
    const void *flag = queue_flag(actor, slot, value);
    REQUIRE(actor, !actor->failed && !word_await(flag, value));
    for (int i = 0; i < SLOTS_PER_THREAD; i++)
        REQUIRE(actor, (long)count_old_bytes(&actor->slots[i]));
    synchronize(actor, slot);
}

/*
 * The simulated driver cannot keep private pages that it has registered itself, and qemu-user
 * ignores the advice by which the shim knows its own.
 */
static bool gpu_keeps_old_pages(void)
{
    return !getenv("PINSHIM_TEST_EMULATOR") &&
           (setting_is("PINSHIM_BOARD", "nano") || setting_is("PINSHIM_BOARD", "tx2") ||
            setting_is("PINSHIM_STRATEGY", "mirror") || setting_is("PINSHIM_STRATEGY", "pageable"));
}

/* The GPU goes on writing the registered pages, which the program no longer has. */
static void write_to_freed_memory(struct actor *actor, struct slot *slot)
{
    static operation_fn *const writers[] = {queue_download, queue_rows, queue_kernel, queue_memset};
    for (size_t left = pick(actor, 3); left--;)
        writers[pick(actor, slot->device ? COUNT_OF(writers) : 2)](actor, slot);
    slot->busy = (struct span){0, 0};
    synchronize(actor, slot);
}

static void unmap_then_unregister(struct actor *actor, struct slot *slot)
{
    synchronize(actor, slot);
    slot->shared = pick(actor, 3) == 0;
    int sharing = slot->shared ? MAP_SHARED : MAP_PRIVATE;
    REQUIRE(actor, mmap(slot->host, SLOT_SIZE, PROT_READ | PROT_WRITE,
                        sharing | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != slot->host);
    if (!slot->read_only && gpu_keeps_old_pages())
        write_to_freed_memory(actor, slot);
    memset(slot->expected, 0, SLOT_SIZE);
    host_write(actor, slot);
    unregister(actor, slot);
}

static void blocking_download(struct actor *actor, struct slot *slot)
{
    struct span span = pick_span(actor, slot->registered);
    synchronize(actor, slot);
    REQUIRE(actor, cu.MemcpyDtoH(slot->host + span.start, actor->store + span.start, length(span)));
    memcpy(slot->expected + span.start, actor->expected_store + span.start, length(span));
    compare(actor, slot, span);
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
    WRITABLE,
    UNREGISTERED,
    UNMAPPABLE
};

static const struct operation {
    const char *name;
    operation_fn *run;
    size_t weight;
    enum need needs;
} operations[] = {
    OPERATION(host_write, 60, ANY),
    OPERATION(host_read, 30, ANY),
    OPERATION(system_call, 10, ANY),
    OPERATION(synchronize, 25, ANY),
    OPERATION(poll_flag, 15, ANY),
    OPERATION(fork_and_check, 1, ANY),
    OPERATION(register_part, 120, UNREGISTERED),
    OPERATION(unregister, 16, REGISTERED),
    OPERATION(unmap_then_unregister, 10, UNMAPPABLE),
    OPERATION(queue_kernel, 30, WRITABLE),
    OPERATION(queue_reading_kernel, 15, REGISTERED),
    OPERATION(queue_memset, 10, WRITABLE),
    OPERATION(queue_upload, 30, REGISTERED),
    OPERATION(queue_download, 30, WRITABLE),
    OPERATION(blocking_download, 5, WRITABLE),
    OPERATION(queue_callback, 15, REGISTERED),
    OPERATION(queue_rows, 10, WRITABLE),
    OPERATION(queue_copy_across, 10, WRITABLE),
    OPERATION(queue_graph, 4, REGISTERED),
    OPERATION(replay_graph, 2, REGISTERED),
    OPERATION(change_stream, 10, ANY),
};

static size_t weight_for(const struct operation *operation, const struct slot *slot)
{
    enum need state = length(slot->registered) ? REGISTERED : UNREGISTERED;
    if (operation->needs == WRITABLE)
        return state == REGISTERED && !slot->read_only ? operation->weight : 0;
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
    leave_stream(actor);
}
