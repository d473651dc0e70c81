/* Copies on four cores, which a pause leaves idle: one of a Nano's is slow on uncached memory. */
#include "os/pause/pause.h"

#include "os/bare_call.h"
#include "os/pause/tracer.h"

#include <sched.h>
#include <stdatomic.h>

#define STEP (256 * KIB)
#define WORTH_SHARING (2 * MIB)
#define COPIER_STACK (16 * KIB)
#define COPIER_FLAGS                                                                          \
    (CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_PARENT_SETTID | \
     CLONE_CHILD_CLEARTID)
enum {
    COPIERS = 3
};

struct job {
    uintptr_t to, from;
    size_t size;
    atomic_size_t claimed, done;
};

/* Threads of the helper, which end with it at the latest. */
static struct {
    struct job job;
    volatile pid_t threads[COPIERS]; /* the kernel zeroes each at its end */
    _Alignas(16) char stacks[COPIERS][COPIER_STACK];
} copiers;

/* Not memcpy: a sanitizer in the program would take all the copiers for one thread. */
UNCHECKED static void copy_pages(uintptr_t to, uintptr_t from, size_t size)
{
#ifdef __x86_64__
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
#else
    __asm__ volatile("1: ldp q0, q1, [%1], #32\n"
                     "   ldp q2, q3, [%1], #32\n"
                     "   stp q0, q1, [%0], #32\n"
                     "   stp q2, q3, [%0], #32\n"
                     "   subs %2, %2, #64\n"
                     "   b.ne 1b"
                     : "+r"(to), "+r"(from), "+r"(size)
                     :
                     : "v0", "v1", "v2", "v3", "cc", "memory");
#endif
}

UNCHECKED static bool copy_step(struct job *job)
{
    size_t at = atomic_fetch_add(&job->claimed, STEP);

    if (at >= job->size)
        return false;
    size_t size = job->size - at < STEP ? job->size - at : STEP;
    copy_pages(job->to + at, job->from + at, size);
    atomic_fetch_add(&job->done, size);
    return true;
}

UNCHECKED static int copy_steps(void *job)
{
    while (copy_step(job))
        continue;
    return 0;
}

static bool copiers_are_free(void)
{
    cpu_set_t cores;

    for (size_t i = 0; i < COPIERS; i++)
        if (copiers.threads[i])
            return false;
    return !sched_getaffinity(0, sizeof cores, &cores) && CPU_COUNT(&cores) > COPIERS;
}

/* A copier that is late to start is not waited for: it finds nothing left to claim. */
UNCHECKED size_t pause_copy(const struct pause *pause, uintptr_t to, uintptr_t from, size_t size)
{
    struct job alone;
    struct job *job = size >= WORTH_SHARING && copiers_are_free() ? &copiers.job : &alone;

    *job = (struct job){.to = to, .from = from, .size = size};
    for (size_t i = 0; job != &alone && i < COPIERS; i++)
        __clone(copy_steps, copiers.stacks[i] + COPIER_STACK, COPIER_FLAGS, job,
                &copiers.threads[i], NULL, &copiers.threads[i]);
    while (copy_step(job) && pause_has_time(pause))
        continue;

    size_t claimed = min_size(atomic_exchange(&job->claimed, size), size);
    while (job->done < claimed)
        sched_yield();
    return claimed;
}
