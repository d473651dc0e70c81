#include "alloc/helper.h"

#include "alloc/driver_memory.h"
#include "alloc/freed_blocks.h"
#include "os/pages.h"
#include "os/thread_start.h"

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

/* Several times what a cold driver needs to create a context, and then to pin the pages. */
enum {
    DEADLINE_SECONDS = 10,
    DEADLINE_BYTES_PER_SECOND = 256 << 20,
};

#define THREAD_NAME "pinshim-alloc"

struct job {
    struct block_shape shape;
    struct block block;
    bool succeeded;
    atomic_bool one_side_done; /* whoever finds it set owns the job */
};

THREAD_LOCAL bool helper_ordinary_only;
static atomic_int overdue;

static bool try_job(struct job *job)
{
    return driver_memory_allocate(job->shape, &job->block);
}

static void *serve(void *argument)
{
    struct job *job = argument;
    helper_ordinary_only = true;
    job->succeeded = try_job(job) || (freed_blocks_release_all() && try_job(job));

    if (atomic_exchange(&job->one_side_done, true)) {
        overdue--;
        if (job->succeeded)
            driver_memory_free(&job->block);
        pages_unmap((uintptr_t)job, sizeof *job);
    }
    return NULL;
}

/* False if the job was left to the helper. */
static bool wait_for(pthread_t thread, struct job *job)
{
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += DEADLINE_SECONDS + job->shape.length / DEADLINE_BYTES_PER_SECOND;
    if (pthread_timedjoin_np(thread, NULL, &deadline) == 0)
        return true;

    pthread_detach(thread);
    if (atomic_exchange(&job->one_side_done, true))
        return true;
    overdue++;
    return false;
}

bool helper_allocate(struct block_shape shape, struct block *block)
{
    if (overdue > 0)
        return false;

    /* It may outlive this call. ThreadSanitizer can follow a mapping, but not next()'s memory. */
    struct job *job = (struct job *)pages_map(sizeof *job, READ_WRITE);
    if (!job)
        return false;
    job->shape = shape;

    pthread_t thread;
    if (thread_start_joinable(&thread, serve, job, THREAD_NAME) && !wait_for(thread, job))
        return false;
    bool succeeded = job->succeeded;
    *block = job->block;
    pages_unmap((uintptr_t)job, sizeof *job);
    return succeeded;
}

static void *release_excess(void *unused)
{
    helper_ordinary_only = true;
    freed_blocks_release_excess();
    return unused;
}

void helper_release_excess(void)
{
    if (!thread_start(release_excess, THREAD_NAME))
        freed_blocks_leave_excess();
}
