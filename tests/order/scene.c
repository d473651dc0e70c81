#include "scene.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>

struct frame frame_register(size_t size, unsigned flags)
{
    struct frame frame = {(uint32_t *)pages_map_shared(size), 0};

    fixture_kernels();
    fixture_register(frame.words, size, flags | CU_MEMHOSTREGISTER_DEVICEMAP);
    if (flags & CU_MEMHOSTREGISTER_DEVICEMAP)
        frame.device = fixture_device_pointer(frame.words);
    return frame;
}

long long counter(const char *name)
{
    static char text[16384];
    char key[64];

    /* Any registration saves the report, and one that is refused waits for nothing. */
    EXPECT_NE(cu.MemHostRegister(NULL, 0, 0), CUDA_SUCCESS);
    FILE *file = fopen(getenv("PINSHIM_REPORT"), "r");
    EXPECT(file);
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    fclose(file);

    snprintf(key, sizeof key, "\"%s\":", name);
    const char *found = strstr(text, key);
    EXPECT(found);
    return found ? strtoll(found + strlen(key), NULL, 10) : 0;
}

long long host_steps(void)
{
    return sim_count("cuStreamAddCallback");
}

static void release(void *word)
{
    word_store(word, 1);
}

void stream_hold_on(CUstream stream, uint32_t *word)
{
    EXPECT_OK(cu.StreamWaitValue32(stream, (uintptr_t)word, 1, CU_STREAM_WAIT_VALUE_GEQ));
}

uint32_t *stream_hold(CUstream stream)
{
    uint32_t *word = work_pinned_word();

    test_defer_first(release, word);
    stream_hold_on(stream, word);
    return word;
}

void *release_at_last(void *hold)
{
    for (uint64_t end = now_ns() + PATIENCE / 4; !word_load(hold) && now_ns() < end;)
        sleep_ns(MILLISECOND);
    word_store(hold, 1);
    return NULL;
}

void expect_still_held(uint32_t *hold, pthread_t releaser)
{
    uint32_t released = word_load(hold);

    word_store(hold, 1);
    pthread_join(releaser, NULL);
    EXPECT(!released);
}

void launch_bystander(CUstream stream)
{
    static CUdeviceptr word;

    if (!word)
        EXPECT_OK(cu.MemAlloc(&word, sizeof(uint32_t)));
    EXPECT_OK(kernel_launch(fixture_kernels()->fill_u32, stream, word, 1, 0, 0));
}

void *run_destroy(void *context)
{
    EXPECT_OK(cu.CtxDestroy(context));
    return NULL;
}

static void leave(int number)
{
    (void)number;
    exit(0); /* NOLINT(bugprone-signal-handler,cert-sig30-c): as many programs do */
}

void exit_by_signal_after(long microseconds)
{
    signal(SIGALRM, leave);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = microseconds}, NULL);
}
