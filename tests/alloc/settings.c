/* Cases that need settings of their own; meson.build runs each group with them. */
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "heap.h"

TEST_ALONE(early_memory_is_pinned_before_cuinit)
{
    uint8_t *memory = pinned_malloc(LISTED, 1);
    fixture_context();
    EXPECT_PATTERN(memory, LISTED, 1);
    fixture_register(memory, LISTED, CU_MEMHOSTREGISTER_DEVICEMAP);
    EXPECT_EQ(fixture_device_pointer(memory), client_address(memory));
    expect_same_address(memory, LISTED);
}

TEST_ALONE(driverless_memory_is_ordinary)
{
    if (client_load())
        test_skip("this machine has a driver");
    heap.free(ordinary_malloc(LISTED, 1));
    heap.free(ordinary_malloc(LISTED, 2));
}

TEST_ALONE(every_size_spares_the_driver_and_the_shim)
{
    require_interposition();
    fixture_driver();
    heap.free(pinned_malloc(HIGH, 1));
    long long blocks = sim_is_present() ? sim_count("pinned_blocks") : 0;

    CUstream stream;
    CUevent event;
    CUdeviceptr device;
    struct kernels kernels;
    EXPECT_OK(client_start(NULL));
    EXPECT_OK(kernels_load(&kernels));
    EXPECT_OK(cu.StreamCreate(&stream, 0));
    EXPECT_OK(cu.EventCreate(&event, 0));
    EXPECT_OK(cu.MemAlloc(&device, MIB));
    uint8_t *memory = pinned_malloc(HIGH, 2);
    EXPECT_OK(cu.MemHostRegister(memory, HIGH, 0));
    EXPECT_OK(kernel_launch(kernels.add_u32, stream, device, client_address(memory), MIB / 4, 0));
    EXPECT_OK(cu.StreamSynchronize(stream));
    if (sim_is_present())
        EXPECT_EQ(sim_count("pinned_blocks"), blocks);
    EXPECT_OK(cu.MemHostUnregister(memory));
    heap.free(memory);
}

static sem_t flushing;

/* libc calls this with its list of streams locked, which a fork takes after every handler. */
static ssize_t allocate_during_the_fork(void *unused, const char *bytes, size_t size)
{
    (void)unused;
    sem_post(&flushing);
    usleep(200 * 1000);
    heap.free(strndup(bytes, size));
    return (ssize_t)size;
}

static void *flush_every_stream(void *unused)
{
    EXPECT_OK(fflush(NULL));
    return unused;
}

TEST_ALONE(every_size_lets_libc_allocate_under_a_lock_that_a_fork_needs)
{
    pthread_t thread;
    require_interposition();
    fixture_driver();
    sem_init(&flushing, 0, 0);
    FILE *stream =
        fopencookie(NULL, "w", (cookie_io_functions_t){.write = allocate_during_the_fork});
    EXPECT_GE(fputs("text", stream), 0);
    EXPECT_OK(pthread_create(&thread, NULL, flush_every_stream, NULL));
    sem_wait(&flushing);
    test_deadline(10);
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    expect_child_succeeded(child);
    EXPECT_OK(pthread_join(thread, NULL));
    EXPECT_OK(fclose(stream));
}

TEST_ALONE(many_allocations_overflow_into_ordinary_memory)
{
    static uint8_t *blocks[1025];
    fixture_driver();
    for (uint32_t i = 0; i < COUNT_OF(blocks); i++)
        blocks[i] = i < 1024 ? pinned_malloc(TINY, i) : ordinary_malloc(TINY, i);
    for (uint32_t i = 0; i < COUNT_OF(blocks); i++) {
        EXPECT_PATTERN(blocks[i], TINY, i);
        heap.free(blocks[i]);
    }
    heap.free(pinned_malloc(TINY, 0));
}
