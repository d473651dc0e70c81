/* The operations that run by a clock, or poll: cameras, audio and notices. */
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "cli/clock.h"
#include "subject.h"

enum {
    MOST_CAMERAS = 4,
    RING_FRAMES = 4,
    FRAME_NS = 33333333,
    SMALL_KERNELS = 21,
    SMALL_WORDS = 256,
    AUDIO_WORDS = 128,
    AUDIO_NS = 1333333,
    NOTICE_PATIENCE_SECONDS = 5,
};

static void sleep_until(uint64_t time)
{
    struct timespec until = {(time_t)(time / 1000000000), (long)(time % 1000000000)};

    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL))
        continue;
}

static void await(sem_t *semaphore)
{
    while (sem_wait(semaphore))
        continue;
}

/* The clock, and the CPU time of all of this process's threads. */
struct stopwatch {
    uint64_t wall, cpu;
};

static struct stopwatch stopwatch_start(void)
{
    return (struct stopwatch){nanoseconds(), nanoseconds_on(CLOCK_PROCESS_CPUTIME_ID)};
}

static void reply_with_cores_since(struct stopwatch start)
{
    struct stopwatch now = stopwatch_start();

    reply_with("cores", (double)(now.cpu - start.cpu) / (double)(now.wall - start.wall));
}

/* One of the subject's ranges as a ring of frames. It lies in memory that its producer shares. */
struct camera {
    sem_t turn, free_slots, full_slots;
    /* Of the turn: when its first frame is due, and the frames' numbers. */
    uint64_t start;
    uint32_t first, end;

    uint32_t *ring;
    size_t frame_words;
    uint32_t *pinned; /* the hand port's copy of a frame, or NULL */
    CUdeviceptr source, sums, small;
    CUstream stream;
    double seconds;
};

static size_t slot_of(const struct camera *camera, uint32_t frame)
{
    return frame % RING_FRAMES * camera->frame_words;
}

/* In a process of its own. A frame's number seeds its pattern. */
__attribute__((noreturn)) static void produce(struct camera *camera)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    close(STDOUT_FILENO);
    for (;;) {
        await(&camera->turn);

        uint64_t due = camera->start;
        for (uint32_t frame = camera->first, end = camera->end; frame < end; frame++) {
            sleep_until(due);
            due += FRAME_NS;
            await(&camera->free_slots);
            pattern_fill(camera->ring + slot_of(camera, frame), camera->frame_words, frame);
            sem_post(&camera->full_slots);
        }
    }
}

/* The large kernel adds each frame to `sums`, so one look at those checks every word of them all.
 */
static void *consume(void *argument)
{
    struct camera *camera = argument;

    REQUIRE_CU(CtxSetCurrent, gpu.context);
    camera->seconds = 0;
    for (uint32_t frame = camera->first; frame < camera->end; frame++) {
        size_t slot = slot_of(camera, frame);
        await(&camera->full_slots);

        double start = clock_seconds();
        if (camera->pinned)
            memcpy(camera->pinned, camera->ring + slot, camera->frame_words * sizeof(uint32_t));
        REQUIRE_LAUNCH(gpu.kernels.sum_u32, camera->stream, camera->sums, camera->sums,
                       camera->source + (camera->pinned ? 0 : slot * sizeof(uint32_t)),
                       camera->frame_words);
        for (int i = 0; i < SMALL_KERNELS; i++)
            REQUIRE_LAUNCH(gpu.kernels.add_u32, camera->stream, camera->small, camera->small,
                           SMALL_WORDS, 1);
        REQUIRE_CU(StreamSynchronize, camera->stream);
        camera->seconds += clock_seconds() - start;
        sem_post(&camera->free_slots);
    }
    return NULL;
}

static void check_camera(const struct camera *camera)
{
    size_t count = camera->frame_words + SMALL_WORDS;
    uint32_t *words = malloc(count * sizeof *words);
    uint32_t frames = camera->end, seeds = frames * (frames - 1) / 2;

    if (!words)
        give_up("out of memory");
    REQUIRE_CU(MemcpyDtoH, words, camera->sums, count * sizeof *words);
    for (uint32_t i = 0; i < count; i++)
        if (words[i] !=
            (i < camera->frame_words ? seeds + frames * i * PATTERN_STEP : frames * SMALL_KERNELS))
            give_up("wrong data from a camera, in word %u of its %u frames", i, frames);
    free(words);
}

static struct camera *start_cameras(struct subject *subject)
{
    struct camera *cameras = mmap(NULL, MOST_CAMERAS * sizeof *cameras, PROT_READ | PROT_WRITE,
                                  MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    size_t ring_size = subject->ranges->size;

    if (cameras == MAP_FAILED || subject->range_count > MOST_CAMERAS)
        give_up("cannot start %zu cameras", subject->range_count);
    subject->overwritten = true;
    for (size_t i = 0; i < subject->range_count; i++) {
        struct camera *camera = &cameras[i];
        camera->ring = subject->ranges[i].words;
        camera->frame_words = buffer_count(subject->ranges) / RING_FRAMES;
        if (subject->access == ACCESS_STAGED)
            camera->pinned = (uint32_t *)((char *)subject->block + i * ring_size);
        camera->source = require_device_pointer(camera->pinned ? camera->pinned : camera->ring);
        camera->sums = subject_device_memory(subject) + i * ring_size;
        camera->small = camera->sums + camera->frame_words * sizeof(uint32_t);
        REQUIRE_CU(StreamCreate, &camera->stream, CU_STREAM_NON_BLOCKING);
        sem_init(&camera->turn, 1, 0);
        sem_init(&camera->free_slots, 1, RING_FRAMES);
        sem_init(&camera->full_slots, 1, 0);

        pid_t producer = fork();
        if (producer < 0)
            give_up("cannot start a camera's process");
        if (producer == 0)
            produce(camera);
    }
    return cameras;
}

/* The time from a frame's arrival to the end of its kernels. The cameras fire in turn. */
static double time_cameras(struct subject *subject, long count)
{
    static struct camera *cameras;
    pthread_t threads[MOST_CAMERAS];
    size_t camera_count = subject->range_count;
    double total = 0;

    if (!cameras)
        cameras = start_cameras(subject);
    gpu_wake();

    struct stopwatch start = stopwatch_start();
    for (size_t i = 0; i < camera_count; i++) {
        cameras[i].start = start.wall + i * FRAME_NS / camera_count;
        cameras[i].first = cameras[i].end;
        cameras[i].end += (uint32_t)count;
        threads[i] = start_thread(consume, &cameras[i]);
        sem_post(&cameras[i].turn);
    }
    for (size_t i = 0; i < camera_count; i++) {
        pthread_join(threads[i], NULL);
        total += cameras[i].seconds;
    }
    sleep_until(start.wall + (uint64_t)count * FRAME_NS);
    reply_with_cores_since(start);
    for (size_t i = 0; i < camera_count; i++)
        check_camera(&cameras[i]);
    return total / (double)camera_count / (double)count;
}

/* The subject is a ring that a kernel uses once. A block is late if it takes its whole period. */
static double time_audio(struct subject *subject, long count)
{
    static struct buffer block = {.size = AUDIO_WORDS * sizeof(uint32_t)};
    static CUdeviceptr device;
    uint64_t total = 0, late = 0;

    if (!device) {
        gpu_store(subject->mapped, subject->seed);
        if (!(block.words = calloc(1, block.size)))
            give_up("out of memory");
        REQUIRE_CU(MemHostRegister, block.words, block.size, CU_MEMHOSTREGISTER_DEVICEMAP);
        device = require_device_pointer(block.words);
    }
    gpu_wake();

    struct stopwatch start = stopwatch_start();
    uint64_t due = start.wall;
    for (uint32_t i = 0; i < count; i++) {
        pattern_fill(block.words, AUDIO_WORDS, 2 * i);

        uint64_t begun = nanoseconds();
        REQUIRE_LAUNCH(gpu.kernels.add_u32, gpu.stream, device, device, AUDIO_WORDS, 1);
        REQUIRE_CU(StreamSynchronize, gpu.stream);
        uint64_t taken = nanoseconds() - begun;
        total += taken;
        late += taken > AUDIO_NS;
        require_pattern(&block, 2 * i + 1, "in a block of audio");
        sleep_until(due += AUDIO_NS);
    }
    reply_with_cores_since(start);
    reply_with("late", (double)late);
    return (double)total / 1e9 / (double)count;
}

/* From a launch until the host, with no CUDA call, sees the word that the kernel has written. */
static double time_notices(struct subject *subject, long count)
{
    static uint32_t number;
    volatile uint32_t *ring = subject->ranges->words;

    subject->overwritten = true;
    gpu_wake();

    double start = clock_seconds();
    for (long i = 0; i < count; i++) {
        size_t slot = number++ % buffer_count(subject->ranges);
        uint32_t notice = ring[slot] + 1;
        double deadline = clock_seconds() + NOTICE_PATIENCE_SECONDS;
        gpu_queue_store(subject->mapped + slot * sizeof *ring, notice);
        while (ring[slot] != notice)
            if (clock_seconds() > deadline)
                give_up("a kernel's notice did not arrive");
    }

    double total = clock_seconds() - start;
    REQUIRE_CU(StreamSynchronize, gpu.stream);
    return total / (double)count;
}

const struct operation live_operations[] = {
    {"cameras", time_cameras},
    {"audio", time_audio},
    {"notices", time_notices},
    {NULL, NULL},
};
