#include "board/sim/shared_count.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/shm.h>

#include "board/sim/gpu.h"

/* A handle. The time tells it from that of an earlier segment with the same number. */
struct name {
    int segment;
    pid_t maker;
    uint64_t made_ns;
};

static struct shared_count *attach(int segment)
{
    void *address = shmat(segment, NULL, 0);
    return address == (void *)-1 ? NULL : address;
}

/* Linux lets others attach a segment that is marked for removal, for as long as it has a user. */
CUresult shared_count_create(struct shared_count **count)
{
    struct name name = {shmget(IPC_PRIVATE, sizeof **count, 0600), getpid(), gpu_clock_ns()};
    if (name.segment < 0)
        return CUDA_ERROR_OPERATING_SYSTEM;
    *count = attach(name.segment);
    shmctl(name.segment, IPC_RMID, NULL);
    if (!*count)
        return CUDA_ERROR_OUT_OF_MEMORY;
    memcpy(&(*count)->handle, &name, sizeof name);
    return CUDA_SUCCESS;
}

CUresult shared_count_open(struct shared_count **count, const CUipcEventHandle *handle)
{
    struct name name;
    memcpy(&name, handle, sizeof name);
    if (name.maker == getpid())
        return CUDA_ERROR_INVALID_CONTEXT;
    *count = name.maker > 0 ? attach(name.segment) : NULL;
    if (*count && memcmp(&(*count)->handle, handle, sizeof *handle) == 0)
        return CUDA_SUCCESS;
    shared_count_close(*count);
    *count = NULL;
    return CUDA_ERROR_INVALID_HANDLE;
}

void shared_count_close(struct shared_count *count)
{
    if (count)
        shmdt(count);
}

void shared_count_reach(struct shared_count *count, uint64_t record)
{
    uint64_t reached = count->reached;
    while (reached < record && !atomic_compare_exchange_weak(&count->reached, &reached, record))
        ;
}

void shared_count_await(struct shared_count *count, uint64_t record, CUcontext context)
{
    while (count->reached < record && gpu_pause(context, GPU_POLL_NS))
        ;
}
