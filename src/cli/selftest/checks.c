#include "cli/selftest/checks.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/round_trip.h"

enum {
    ROUNDS = 3,
    THREADS = 4,
};

/* Below the five seconds after which a display's watchdog ends a kernel. */
#define KERNEL_PATIENCE_NANOSECONDS 4000000000ULL

static struct buffer new_buffer(const struct check_setup *setup)
{
    return require_buffer(setup->scenario->size, setup->scenario->shape, 0);
}

static struct buffer registered_buffer(const struct check_setup *setup, unsigned flags)
{
    struct buffer buffer = new_buffer(setup);

    REQUIRE_CU(MemHostRegister, buffer.words, buffer.size, flags);
    return buffer;
}

static void release(struct buffer *buffer, uint32_t seed)
{
    REQUIRE_CU(MemHostUnregister, buffer->words);
    require_pattern(buffer, seed, "after unregistering");
    buffer_unmap(buffer);
}

static void check_copies(const struct check_setup *setup)
{
    struct buffer buffer = registered_buffer(setup, 0);

    round_trip_by_copies(&setup->kernels, setup->stream, &buffer, 10);
    round_trip_by_copies(&setup->kernels, NULL, &buffer, 20);
    release(&buffer, 21);
}

static void check_kernels(const struct check_setup *setup)
{
    struct buffer buffer = registered_buffer(setup, CU_MEMHOSTREGISTER_DEVICEMAP);

    round_trip_in_place(&setup->kernels, setup->stream, &buffer, 10);
    round_trip_in_place(&setup->kernels, NULL, &buffer, 20);
    release(&buffer, 21);
}

static void check_late_device_pointer(const struct check_setup *setup)
{
    struct buffer buffer = registered_buffer(setup, 0);

    round_trip_by_copies(&setup->kernels, setup->stream, &buffer, 10);
    round_trip_in_place(&setup->kernels, setup->stream, &buffer, 20);
    round_trip_by_copies(&setup->kernels, setup->stream, &buffer, 30);
    release(&buffer, 31);
}

static void check_odd_bytes(const struct check_setup *setup)
{
    enum {
        START = 4001,
        SIZE = 1003,
        BEFORE = 0x11,
        AROUND = 0x77
    };
    struct buffer buffer = require_buffer(16 * KIB, BUFFER_WHOLE_PAGES, 0);
    char *bytes = buffer.pages;

    REQUIRE_CU(MemHostRegister, bytes + START, SIZE, CU_MEMHOSTREGISTER_DEVICEMAP);
    memset(bytes, AROUND, buffer.size);
    memset(bytes + START, BEFORE, SIZE);

    CUdeviceptr device = require_device_pointer(bytes + START);
    REQUIRE_LAUNCH(setup->kernels.add_u8, setup->stream, device, device, SIZE, 1, 1);
    REQUIRE_CU(StreamSynchronize, setup->stream);
    REQUIRE_CU(MemHostUnregister, bytes + START);
    for (size_t i = 0; i < buffer.size; i++)
        if (bytes[i] != (i >= START && i < START + SIZE ? BEFORE + 1 : AROUND))
            give_up("wrong data: byte %zu is 0x%02hhx; the range is %d to %d", i, bytes[i], START,
                    START + SIZE - 1);
    buffer_unmap(&buffer);
}

static void expect_result(CUresult result, CUresult expected, const char *step)
{
    if (result != expected)
        give_up("%s gave %d, not %d", step, result, expected);
}

static void check_answers(const struct check_setup *setup)
{
    struct buffer buffer = registered_buffer(setup, 0);
    int type = 0;

    REQUIRE_CU(PointerGetAttribute, &type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
               client_address(buffer.words + buffer_count(&buffer) - 1));
    expect_result(type, CU_MEMORYTYPE_HOST, "asking for the memory type");
    expect_result(cu.MemHostRegister(buffer.words, buffer.size, 0),
                  CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, "registering twice");
    REQUIRE_CU(MemHostUnregister, buffer.words);
    expect_result(cu.MemHostUnregister(buffer.words), CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED,
                  "unregistering twice");
    buffer_unmap(&buffer);
}

/* The pause lets a copy that does not wait for this callback get ahead of it. */
static void fill_late(void *argument)
{
    const struct buffer *buffer = argument;

    usleep(20 * 1000);
    pattern_fill(buffer->words, buffer_count(buffer), 10);
}

static void check_callback_order(const struct check_setup *setup)
{
    struct buffer buffer = registered_buffer(setup, 0);
    struct buffer head = {.words = buffer.words, .size = 4 * KIB};
    struct buffer seen = require_buffer(head.size, BUFFER_WHOLE_PAGES, 0);
    CUdeviceptr device = 0;

    REQUIRE_CU(MemAlloc, &device, head.size);
    REQUIRE_CU(LaunchHostFunc, setup->stream, fill_late, &buffer);
    REQUIRE_CU(MemcpyHtoDAsync, device, head.words, head.size, setup->stream);
    REQUIRE_CU(StreamSynchronize, setup->stream);
    REQUIRE_CU(MemcpyDtoH, seen.words, device, seen.size);
    require_pattern(&seen, 10, "in a copy that was queued after a callback");
    REQUIRE_CU(MemFree, device);
    buffer_unmap(&seen);
    release(&buffer, 10);
}

/* The flag is on the first, partial page, and the reply on a whole one. */
static void check_polling(const struct check_setup *setup)
{
    enum {
        GO = 0x600D,
        REPLY = 0xACED
    };
    struct buffer buffer = registered_buffer(setup, CU_MEMHOSTREGISTER_DEVICEMAP);
    uint32_t *reply = buffer.words + buffer_count(&buffer) / 2;
    uint32_t before = *reply;
    uint32_t seen = before;

    REQUIRE_LAUNCH(setup->kernels.wait_u32, setup->stream, require_device_pointer(buffer.words), GO,
                   require_device_pointer(reply), REPLY, KERNEL_PATIENCE_NANOSECONDS);
    /* A driver may hold a launch back until it is asked about it. */
    cu.StreamQuery(setup->stream);
    __atomic_store_n(buffer.words, GO, __ATOMIC_SEQ_CST);
    for (uint64_t start = nanoseconds();
         seen == before && nanoseconds() < start + 2 * KERNEL_PATIENCE_NANOSECONDS; usleep(500))
        seen = __atomic_load_n(reply, __ATOMIC_SEQ_CST);
    REQUIRE_CU(StreamSynchronize, setup->stream);
    if (seen != REPLY)
        give_up("%s", seen == before ? "the CPU never saw the running kernel's write"
                                     : "the running kernel never saw the CPU's write");
    buffer.words[0] = 0;
    *reply = before;
    release(&buffer, 0);
}

static pthread_t start_thread(void *(*run)(void *), void *argument)
{
    pthread_t thread;
    int error = pthread_create(&thread, NULL, run, argument);

    if (error != 0)
        give_up("cannot start a thread: %s", strerror(error));
    return thread;
}

static void *use_own_buffers(void *argument)
{
    const struct check_setup *setup = argument;
    CUstream stream = NULL;

    REQUIRE_CU(CtxSetCurrent, setup->context);
    REQUIRE_CU(StreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    for (uint32_t round = 0; round < ROUNDS; round++) {
        bool by_kernel = round % 2 == 0;
        struct buffer buffer =
            registered_buffer(setup, by_kernel ? CU_MEMHOSTREGISTER_DEVICEMAP : 0);
        /* Its address makes each buffer's pattern differ from the other threads'. */
        uint32_t seed = (uint32_t)client_address(buffer.words) + round;
        (by_kernel ? round_trip_in_place : round_trip_by_copies)(&setup->kernels, stream, &buffer,
                                                                 seed);
        release(&buffer, seed + 1);
    }
    REQUIRE_CU(StreamDestroy, stream);
    return NULL;
}

static void check_threads(const struct check_setup *setup)
{
    pthread_t threads[THREADS];

    for (int i = 0; i < THREADS; i++)
        threads[i] = start_thread(use_own_buffers, (void *)setup);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

struct writer {
    struct buffer buffer;
    bool stop;
    uint32_t passes;
};

enum {
    WRITER_STRIDE = 1024
};

/* Plain loads and stores, since a Nano has no atomic read-modify-write on pinned memory. */
static void *add_to_every_page(void *argument)
{
    struct writer *writer = argument;

    do {
        for (size_t i = 0; i < buffer_count(&writer->buffer); i += WRITER_STRIDE) {
            uint32_t *word = &writer->buffer.words[i];
            __atomic_store_n(word, __atomic_load_n(word, __ATOMIC_RELAXED) + 1, __ATOMIC_RELAXED);
        }
        writer->passes++;
    } while (!__atomic_load_n(&writer->stop, __ATOMIC_RELAXED));
    return NULL;
}

static void check_writer(const struct check_setup *setup)
{
    struct writer writer = {.buffer = new_buffer(setup)};
    struct buffer *buffer = &writer.buffer;
    pthread_t thread = start_thread(add_to_every_page, &writer);

    for (int round = 0; round < ROUNDS; round++) {
        REQUIRE_CU(MemHostRegister, buffer->words, buffer->size, CU_MEMHOSTREGISTER_DEVICEMAP);
        REQUIRE_CU(MemHostUnregister, buffer->words);
    }
    __atomic_store_n(&writer.stop, true, __ATOMIC_RELAXED);
    pthread_join(thread, NULL);
    for (size_t i = 0; i < buffer_count(buffer); i += WRITER_STRIDE)
        buffer->words[i] -= writer.passes;
    require_pattern(buffer, 0, "that another thread wrote");
    buffer_unmap(buffer);
}

static void use_in_forked_child(const struct check_setup *setup, struct buffer *buffer,
                                uint32_t seed)
{
    bool absent = msync(buffer->pages, buffer->pages_size, MS_ASYNC) != 0 && errno == ENOMEM;

    if (!absent || setup->scenario->survives_fork) {
        require_pattern(buffer, seed, "in a forked child");
        pattern_fill(buffer->words, buffer_count(buffer), ~seed);
    }
    _exit(0);
}

static void check_fork(const struct check_setup *setup)
{
    struct buffer buffer = registered_buffer(setup, CU_MEMHOSTREGISTER_DEVICEMAP);
    int status = 0;

    round_trip_in_place(&setup->kernels, setup->stream, &buffer, 10);

    pid_t child = fork();
    if (child == 0)
        use_in_forked_child(setup, &buffer, 11);
    if (child < 0 || waitpid(child, &status, 0) != child)
        give_up("cannot fork: %s", strerror(errno));
    if (status != 0)
        give_up("a forked child %s", WIFSIGNALED(status) ? "crashed" : "saw wrong data");
    require_pattern(&buffer, 11, "after a forked child wrote to its copy");
    round_trip_in_place(&setup->kernels, setup->stream, &buffer, 20);
    release(&buffer, 21);
}

static void check_host_addresses(const struct check_setup *setup)
{
    static const unsigned flags[] = {CU_MEMHOSTREGISTER_DEVICEMAP, 0};

    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        struct buffer buffer = registered_buffer(setup, flags[i]);
        round_trip_by_host_address(&setup->kernels, setup->stream, &buffer, 10);
        release(&buffer, 11);
    }
}

const struct check host_address_check = {"kernels given host addresses", check_host_addresses};

const struct check checks[] = {
    {"copies", check_copies},
    {"kernels on the buffer", check_kernels},
    {"a device pointer after copies", check_late_device_pointer},
    {"an odd range and its neighbours", check_odd_bytes},
    {"queries and error codes", check_answers},
    {"a copy after a host callback", check_callback_order},
    {"CPU and kernel poll each other", check_polling},
    {"threads with their own buffers", check_threads},
    {"a thread writes during registration", check_writer},
    {"fork", check_fork},
};
const size_t check_count = COUNT_OF(checks);
