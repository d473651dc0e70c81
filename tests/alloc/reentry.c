/* Allocations at moments when the driver is busy, or must not be called. */
#include <dirent.h>
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "heap.h"
#include "plugin.h"

static void allocate_and_free_in_callback(void *pinned)
{
    heap.free(ordinary_malloc(LOW, 1));
    heap.free(pinned);
}

TEST(a_host_callback_gets_ordinary_memory)
{
    fixture_context();
    CUstream stream = fixture_stream();
    uint8_t *pinned = pinned_malloc(HIGH, 1);
    EXPECT_OK(cu.LaunchHostFunc(stream, allocate_and_free_in_callback, pinned));
    EXPECT_OK(cu.StreamSynchronize(stream));
    EXPECT(!heap.born_pinned(pinned, 1));
}

/* More than is kept for reuse, so that some of it goes back to the driver. */
static void allocate_then_free_plenty(void (*between)(void *), void *argument)
{
    void *blocks[3];
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        blocks[i] = heap.malloc(LARGE);
        EXPECT(heap.born_pinned(blocks[i], LARGE));
    }
    if (between)
        between(argument);
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        heap.free(blocks[i]);
    usleep(200 * 1000); /* lets the release begin; no result depends on it */
}

TEST_ALONE(a_capture_survives_the_first_allocation)
{
    fixture_context();
    CUstream stream = fixture_stream();
    CUdeviceptr word = fixture_device_memory(4);
    EXPECT_OK(cu.StreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    EXPECT_OK(cu.MemsetD32Async(word, 7, 1, stream));
    allocate_then_free_plenty(NULL, NULL);

    int mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
    EXPECT_OK(cu.ThreadExchangeStreamCaptureMode(&mode));
    EXPECT_EQ(mode, CU_STREAM_CAPTURE_MODE_GLOBAL);
    CUgraph graph;
    size_t nodes = 0;
    EXPECT_OK(cu.StreamEndCapture(stream, &graph));
    EXPECT_OK(cu.GraphGetNodes(graph, NULL, &nodes));
    EXPECT_EQ(nodes, 1);
    EXPECT_OK(cu.GraphDestroy(graph));
}

static void start_waiting_kernel(void *words)
{
    CUdeviceptr flag = client_address(words);
    EXPECT_OK(kernel_launch(fixture_kernels()->wait_u32, fixture_stream(), flag, 1, flag + 4, 42,
                            8000000000));
}

TEST(free_does_not_wait_for_the_gpu)
{
    fixture_context();
    uint32_t *words = heap.calloc(1, TINY);
    EXPECT(heap.born_pinned(words, TINY));
    CUstream other = fixture_stream();
    CUdeviceptr word = fixture_device_memory(4);
    EXPECT_OK(cu.MemsetD32(word, 0, 1));
    EXPECT_OK(cu.CtxSynchronize());

    allocate_then_free_plenty(start_waiting_kernel, words);
    EXPECT_OK(cu.MemsetD32Async(word, 1, 1, other));
    __atomic_store_n(&words[0], 1, __ATOMIC_RELEASE);
    EXPECT_OK(cu.CtxSynchronize());
    EXPECT_EQ(words[1], 42);
    heap.free(words);
}

static void (*in_constructor)(void);

void plugin_loading(void)
{
    in_constructor();
}

static void *load_plugin(void *unused)
{
    EXPECT(dlopen(getenv("PLUGIN"), RTLD_NOW));
    return unused;
}

static void allocate_ordinary(void)
{
    heap.free(ordinary_malloc(LOW, 1));
}

TEST_ALONE(a_librarys_constructor_gets_ordinary_memory)
{
    fixture_context();
    heap.free(pinned_malloc(LOW, 1));
    in_constructor = allocate_ordinary;
    load_plugin(NULL);
}

static sem_t loader_held, allocated;

static void hold_loader(void)
{
    sem_post(&loader_held);
    sem_wait(&allocated);
}

/* The first allocation needs the dynamic loader, whose owner here waits for that allocation. */
TEST_ALONE(stuck_allocation_ends_at_the_deadline)
{
    fixture_context();
    pthread_t loader;
    sem_init(&loader_held, 0, 0);
    sem_init(&allocated, 0, 0);
    in_constructor = hold_loader;
    EXPECT_OK(pthread_create(&loader, NULL, load_plugin, NULL));
    sem_wait(&loader_held);
    allocate_ordinary();
    allocate_ordinary();
    sem_post(&allocated);
    EXPECT_OK(pthread_join(loader, NULL));

    for (bool recovered = false; !recovered; usleep(1000)) {
        void *memory = heap.malloc(LOW);
        recovered = heap.born_pinned(memory, LOW);
        heap.free(memory);
    }
}

static bool is_helper(pid_t thread)
{
    char path[64], name[32] = "";
    snprintf(path, sizeof path, "/proc/self/task/%d/comm", thread);
    FILE *file = fopen(path, "re");
    bool named = file && fgets(name, sizeof name, file) && strcmp(name, "pinshim-alloc\n") == 0;
    if (file)
        fclose(file);
    return named;
}

static pid_t find_helper(void)
{
    DIR *threads = opendir("/proc/self/task");
    pid_t helper = 0;
    if (!threads)
        abort();
    for (struct dirent *entry; !helper && (entry = readdir(threads));) {
        pid_t thread = (pid_t)strtol(entry->d_name, NULL, 10);
        helper = is_helper(thread) ? thread : 0;
    }
    closedir(threads);
    return helper;
}

/* This thread holds the loader, so the helper cannot end before it has been looked at. */
static void inspect_helper(void)
{
    cpu_set_t usual, helpers, callers;
    pid_t helper;
    sem_post(&loader_held);
    while (!(helper = find_helper()))
        usleep(1000);
    EXPECT_EQ(sched_getscheduler(helper), SCHED_OTHER);
    EXPECT_OK(sched_getaffinity(0, sizeof usual, &usual));
    EXPECT_OK(sched_getaffinity(helper, sizeof helpers, &helpers));
    EXPECT_OK(sched_getaffinity(getpid(), sizeof callers, &callers));
    EXPECT(CPU_COUNT(&usual) == 1 || !CPU_EQUAL(&helpers, &callers));
}

TEST_ALONE(a_helper_has_neither_its_callers_policy_nor_its_core)
{
    pthread_t loader;
    cpu_set_t one_core;
    fixture_context();
    sem_init(&loader_held, 0, 0);
    in_constructor = inspect_helper;
    EXPECT_OK(pthread_create(&loader, NULL, load_plugin, NULL));
    sem_wait(&loader_held);

    CPU_ZERO(&one_core);
    CPU_SET(sched_getcpu(), &one_core);
    EXPECT_OK(sched_setaffinity(0, sizeof one_core, &one_core));
    /* Without the right to real time, another policy shows inheritance as well. */
    if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){.sched_priority = 1}) != 0)
        EXPECT_OK(sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0}));
    heap.free(pinned_malloc(LOW, 1));
    EXPECT_OK(pthread_join(loader, NULL));
}
