/* The probes of what the shim can do on this machine. */
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "cli/doctor/doctor.h"
#include "cli/doctor/facts.h"
#include "cli/round_trip.h"
#include "os/pause/pause.h"

enum {
    COST_ROUNDS = 5
};

static struct kernels kernels;

static struct buffer registered(size_t size, enum buffer_shape shape, unsigned flags)
{
    struct buffer buffer = require_buffer(size, shape, 0);

    require_gpu(&kernels);
    REQUIRE_CU(MemHostRegister, buffer.words, size, flags);
    return buffer;
}

static void release(struct buffer *buffer, uint32_t seed)
{
    REQUIRE_CU(MemHostUnregister, buffer->words);
    require_pattern(buffer, seed, "after unregistering");
    buffer_unmap(buffer);
}

void probe_use(const char *use)
{
    bool by_kernel = strstr(use, "_kernel") != NULL;
    size_t size = strstr(use, "small") ? SMALL_RANGE : LARGE_RANGE;
    enum buffer_shape shape = strstr(use, "numpy") ? BUFFER_LIKE_NUMPY : BUFFER_LIKE_MALLOC;
    struct buffer buffer = registered(size, shape, by_kernel ? CU_MEMHOSTREGISTER_DEVICEMAP : 0);

    (by_kernel ? round_trip_in_place : round_trip_by_copies)(&kernels, NULL, &buffer, 1);
    release(&buffer, 2);
}

void probe_alias(const char *unused)
{
    (void)unused;
    probe_use("large_kernel");
}

void probe_host_address(const char *unused)
{
    struct buffer buffer =
        registered(LARGE_RANGE, BUFFER_LIKE_MALLOC, CU_MEMHOSTREGISTER_DEVICEMAP);

    (void)unused;
    round_trip_by_host_address(&kernels, NULL, &buffer, 1);
    release(&buffer, 2);
}

/* The kernel does next to nothing, so the time is the mirror's. */
void probe_mirror_cost(const char *unused)
{
    struct buffer buffer =
        registered(LARGE_RANGE, BUFFER_LIKE_MALLOC, CU_MEMHOSTREGISTER_DEVICEMAP);
    CUdeviceptr device = require_device_pointer(buffer.words);
    uint64_t best = UINT64_MAX;

    (void)unused;
    for (uint32_t round = 1; round <= COST_ROUNDS; round++) {
        pattern_fill(buffer.words, buffer_count(&buffer), round);

        uint64_t start = nanoseconds();
        REQUIRE_LAUNCH(kernels.add_u32, NULL, device, device, 1, 0);
        REQUIRE_CU(StreamSynchronize, NULL);
        best = min_size(best, nanoseconds() - start);
    }
    fact_tell("alias.mirror_microseconds", "%lu", best / 1000);
    release(&buffer, COST_ROUNDS);
}

static void *idle(void *unused)
{
    pause();
    return unused;
}

void probe_pause(const char *unused)
{
    pthread_t thread;

    (void)unused;
    if (pthread_create(&thread, NULL, idle, NULL) != 0)
        give_up("cannot start a thread");

    const char *obstacle = pause_threads(NULL, NULL);
    fact_tell_whether("threads.can_be_paused", !obstacle);
    if (obstacle)
        fact_tell("threads.obstacle", "%s", obstacle);
    pthread_cancel(thread);
    pthread_join(thread, NULL);
}
