#include "alloc/helper.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <time.h>

#include "alloc/spares.h"

/* Several times what a cold driver needs to create a context, and then to pin the pages. */
enum {
    DEADLINE_SECONDS = 10,
    DEADLINE_BYTES_PER_SECOND = 256 << 20,
};

struct request {
    size_t alignment, length;
    struct block block;
    bool succeeded;
    atomic_bool one_side_done; /* whoever finds it set owns the request */
};

THREAD_LOCAL bool helper_ordinary_only;
static atomic_int overdue;

/* Helpers take none of the program's signals. Faults stay open: the shim relies on SIGSEGV. */
static bool start_thread(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t blocked, before;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    bool started = pthread_create(thread, NULL, run, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

static bool try_request(struct request *request)
{
    return pinned_allocate(&request->block, request->alignment, request->length);
}

static void *serve(void *argument)
{
    struct request *request = argument;
    helper_ordinary_only = true;
    request->succeeded = try_request(request) || (spares_release_all() && try_request(request));

    if (atomic_exchange(&request->one_side_done, true)) {
        overdue--;
        if (request->succeeded)
            pinned_free(&request->block);
        munmap(request, sizeof *request);
    }
    return NULL;
}

/* False if the request was left to the helper. */
static bool wait_for(pthread_t thread, struct request *request)
{
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += DEADLINE_SECONDS + request->length / DEADLINE_BYTES_PER_SECOND;
    if (pthread_timedjoin_np(thread, NULL, &deadline) == 0)
        return true;

    pthread_detach(thread);
    if (atomic_exchange(&request->one_side_done, true))
        return true;
    overdue++;
    return false;
}

bool helper_allocate(struct block *block, size_t alignment, size_t length)
{
    if (overdue > 0)
        return false;

    /* It may outlive this call. ThreadSanitizer can follow a mapping, but not next()'s memory. */
    struct request *request =
        mmap(NULL, sizeof *request, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (request == MAP_FAILED)
        return false;
    *request = (struct request){.alignment = alignment, .length = length};

    pthread_t thread;
    if (start_thread(&thread, serve, request) && !wait_for(thread, request))
        return false;
    bool succeeded = request->succeeded;
    *block = request->block;
    munmap(request, sizeof *request);
    return succeeded;
}

static void *trim(void *unused)
{
    helper_ordinary_only = true;
    spares_release_excess();
    return unused;
}

void helper_trim_spares(void)
{
    pthread_t thread;
    if (!spares_claim_excess())
        return;
    if (start_thread(&thread, trim, NULL))
        pthread_detach(thread);
    else
        spares_unclaim_excess();
}
