/*
 * A CUDA program that runs until its input ends, and does what each line of that says. It answers
 * each with a number: the driver's code, a child's process ID, or 0.
 */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "cli/require.h"

enum {
    THREADS = 4,
    DESCRIPTORS = 2048,
};

static struct kernels kernels;
static CUcontext context;
static struct buffer latest;

static struct buffer new_buffer(size_t size, int sharing)
{
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);

    if (pages == MAP_FAILED)
        give_up("cannot map %zu bytes", size);
    return (struct buffer){.words = pages, .size = size};
}

static int register_new(size_t size, int sharing, unsigned flags)
{
    latest = new_buffer(size, sharing);
    return cu.MemHostRegister(latest.words, size, flags);
}

static int register_read_only(size_t size)
{
    latest = new_buffer(size, MAP_PRIVATE);
    mprotect(latest.words, size, PROT_READ);
    return cu.MemHostRegister(latest.words, size, 0);
}

static int register_many(size_t count)
{
    int result = 0;

    while (!result && count--)
        result = register_new(KIB, MAP_PRIVATE, 0);
    return result;
}

static void *register_in_turn(void *rounds)
{
    struct buffer own = new_buffer(KIB, MAP_PRIVATE);

    REQUIRE_CU(CtxSetCurrent, context);
    for (size_t i = 0; i < (size_t)rounds; i++) {
        REQUIRE_CU(MemHostRegister, own.words, own.size, 0);
        REQUIRE_CU(MemHostUnregister, own.words);
    }
    return NULL;
}

static int register_in_threads(size_t rounds)
{
    pthread_t threads[THREADS];

    for (int i = 0; i < THREADS; i++)
        if (pthread_create(&threads[i], NULL, register_in_turn, (void *)rounds) != 0)
            give_up("cannot start a thread");
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    return 0;
}

static int launch(CUdeviceptr address)
{
    REQUIRE_LAUNCH(kernels.add_u32, NULL, address, address, buffer_count(&latest), 1);
    return cu.StreamSynchronize(NULL);
}

/* Each launch and wait compares the whole of every mirror, and the kernel itself does little. */
static int launch_for(size_t milliseconds)
{
    CUdeviceptr device = require_device_pointer(latest.words);

    for (uint64_t end = nanoseconds() + milliseconds * 1000000; nanoseconds() < end;) {
        REQUIRE_LAUNCH(kernels.add_u32, NULL, device, device, 1, 1);
        REQUIRE_CU(StreamSynchronize, NULL);
    }
    return 0;
}

static int write_where_the_host_cannot(void)
{
    CUdeviceptr device = require_device_pointer(latest.words);

    mprotect(latest.words, latest.size, PROT_READ);
    return launch(device);
}

static int download(void)
{
    CUdeviceptr device = 0;

    REQUIRE_CU(MemAlloc, &device, latest.size);
    REQUIRE_LAUNCH(kernels.count_u32, NULL, device, 0, 1, 50000000);
    REQUIRE_CU(MemcpyDtoHAsync, latest.words, device, latest.size, NULL);
    REQUIRE_CU(StreamSynchronize, NULL);
    return cu.MemFree(device);
}

static int close_descriptors(void)
{
    for (int descriptor = STDERR_FILENO + 1; descriptor < DESCRIPTORS; descriptor++)
        close(descriptor);
    return 0;
}

/* The child answers, once it has made `attempts` registrations, and then waits to be ended. */
static int fork_child(size_t attempts)
{
    if (fork() != 0)
        return -1;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    while (attempts--)
        cu.MemHostRegister(NULL, 0, 0);
    printf("%d\n", getpid());
    fflush(stdout);
    for (;;)
        pause();
}

static void *serve(void *unused);

__attribute__((noreturn)) static void end_main_thread(void)
{
    pthread_t thread;

    if (pthread_create(&thread, NULL, serve, NULL) != 0)
        give_up("cannot start a thread");
    puts("0");
    fflush(stdout);
    pthread_exit(NULL);
}

/* Negative if somebody else answers. */
static int obey(const char *word, size_t number)
{
    if (!strcmp(word, "start"))
        return context = require_gpu(&kernels), 0;
    if (!strcmp(word, "private") || !strcmp(word, "shared"))
        return register_new(number, *word == 'p' ? MAP_PRIVATE : MAP_SHARED,
                            CU_MEMHOSTREGISTER_DEVICEMAP);
    if (!strcmp(word, "copied"))
        return register_new(number, MAP_PRIVATE, 0);
    if (!strcmp(word, "read-only"))
        return register_read_only(number);
    if (!strcmp(word, "again"))
        return cu.MemHostRegister(latest.words, latest.size, 0);
    if (!strcmp(word, "unregister"))
        return cu.MemHostUnregister(latest.words);
    if (!strcmp(word, "many"))
        return register_many(number);
    if (!strcmp(word, "threads"))
        return register_in_threads(number);
    if (!strcmp(word, "kernel"))
        return launch(require_device_pointer(latest.words));
    if (!strcmp(word, "host-kernel"))
        return launch(client_address(latest.words));
    if (!strcmp(word, "wild-kernel"))
        return launch(sizeof(uint32_t));
    if (!strcmp(word, "kernels-for"))
        return launch_for(number);
    if (!strcmp(word, "protected-kernel"))
        return write_where_the_host_cannot();
    if (!strcmp(word, "allocate"))
        return !(latest.words = malloc(number));
    if (!strcmp(word, "download"))
        return download();
    if (!strcmp(word, "leave-folder"))
        return chdir("..");
    if (!strcmp(word, "errors-to"))
        return dup2(STDERR_FILENO, (int)number) < 0;
    if (!strcmp(word, "close"))
        return close_descriptors();
    if (!strcmp(word, "undumpable"))
        return prctl(PR_SET_DUMPABLE, 0);
    if (!strcmp(word, "become"))
        return setuid((uid_t)number);
    if (!strcmp(word, "fork"))
        return fork_child(number);
    if (!strcmp(word, "end-main-thread"))
        end_main_thread();
    if (!strcmp(word, "_exit"))
        _exit(EXIT_SUCCESS);
    return strcmp(word, "nothing") != 0;
}

static void *serve(void *unused)
{
    char line[64], word[32];

    (void)unused;
    while (fgets(line, sizeof line, stdin)) {
        size_t number = 0;
        int answer = sscanf(line, "%31s %zu", word, &number) > 0 ? obey(word, number) : 1;
        if (answer >= 0)
            printf("%d\n", answer);
        fflush(stdout);
    }
    exit(EXIT_SUCCESS);
}

int main(void)
{
    serve(NULL);
}
