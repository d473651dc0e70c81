#include "board/sim/queue.h"

#include <limits.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

#include "board/sim/context.h"
#include "board/sim/gpu.h"
#include "board/sim/stream.h"

enum {
    MAX_WORKERS = 256,
    MAX_AFTER_COPIES = 56, /* driver 580 on an H200 */
    STOP_PATIENCE_S = 2
};

_Thread_local bool queue_on_worker;
_Atomic bool queue_stopping;

static TAILQ_HEAD(, CUstream_st) busy = TAILQ_HEAD_INITIALIZER(busy);
static pthread_cond_t work_arrived = PTHREAD_COND_INITIALIZER;
static pthread_t workers[MAX_WORKERS];
static unsigned worker_count, busy_count;
static unsigned long long last_order;

/* A host function whose stream has reached it, and waits. */
struct host_turn {
    STAILQ_ENTRY(host_turn) link;
    const struct work *work;
    CUcontext context;
    bool over;
};
static STAILQ_HEAD(, host_turn) host_turns = STAILQ_HEAD_INITIALIZER(host_turns);
static pthread_cond_t host_turn_came = PTHREAD_COND_INITIALIZER;
static pthread_t host_thread;
static bool has_host_thread;

/*
 * A condition for the program's own threads to wait on. With libc's, a waiter whose signal handler
 * calls exit would block whoever announces the next change.
 */
static _Atomic uint32_t progress;
static unsigned progress_waiters;

static void await_progress(void)
{
    uint32_t seen = progress;
    progress_waiters++;
    pthread_mutex_unlock(&sim_lock);
    syscall(SYS_futex, &progress, FUTEX_WAIT_PRIVATE, seen, NULL, NULL, 0);
    pthread_mutex_lock(&sim_lock);
    progress_waiters--;
}

static void announce_progress(void)
{
    progress++;
    if (progress_waiters)
        syscall(SYS_futex, &progress, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

struct task *task_retain(struct task *task)
{
    task->references++;
    return task;
}

void task_release(struct task *task)
{
    if (task && --task->references == 0)
        free(task);
}

void task_wait(struct task *task)
{
    task_retain(task);
    while (!task->done)
        await_progress();
    task_release(task);
}

static void run_here(const struct work *work, CUcontext context)
{
    pthread_mutex_unlock(&sim_lock);
    if (!queue_stopping)
        work_run(work, context);
    pthread_mutex_lock(&sim_lock);
}

static void *host_thread_main(void *unused)
{
    queue_on_worker = true;
    pthread_mutex_lock(&sim_lock);
    for (struct host_turn *turn; (turn = STAILQ_FIRST(&host_turns)) || !queue_stopping;) {
        if (!turn) {
            pthread_cond_wait(&host_turn_came, &sim_lock);
            continue;
        }
        STAILQ_REMOVE_HEAD(&host_turns, link);
        run_here(turn->work, turn->context);
        turn->over = true;
        announce_progress();
    }
    pthread_mutex_unlock(&sim_lock);
    return unused;
}

static void run_on_host_thread(const struct work *work, CUcontext context)
{
    struct host_turn turn = {.work = work, .context = context};
    STAILQ_INSERT_TAIL(&host_turns, &turn, link);
    pthread_cond_signal(&host_turn_came);
    while (!turn.over)
        await_progress();
} // NOLINT(clang-analyzer-core.StackAddressEscape): the host thread has unlinked it

static void run_first_task(CUstream stream)
{
    struct task *task = stream->first;
    if (task->after) {
        task_wait(task->after);
        task_release(task->after); // NOLINT(clang-analyzer-unix.Malloc): it has two references
    }
    if (task->work.kind == WORK_HOST && !queue_stopping)
        run_on_host_thread(&task->work, stream->object.context);
    else
        run_here(&task->work, stream->object.context);
    if (task->retained)
        object_release(task->retained);
    if (task->staging.size)
        munmap((void *)task->staging.start, task->staging.size);
    stream->after_copies -= task->follows_copy;
    task->done = true;
    task->done_ns = gpu_clock_ns();
    stream->first = task->next;
    task_release(task);
    announce_progress();
}

static void serve(CUstream stream)
{
    stream->served = true;
    while (stream->first)
        run_first_task(stream);
    stream->last = NULL;
    stream->served = false;
    TAILQ_REMOVE(&busy, stream, busy_link);
    busy_count--;
    object_release(stream);
}

static CUstream unserved_stream(void)
{
    CUstream stream;
    TAILQ_FOREACH (stream, &busy, busy_link)
        if (!stream->served) // NOLINT(clang-analyzer-unix.Malloc): serve unlinks before it frees
            return stream;
    return NULL;
}

static void *worker_main(void *unused)
{
    queue_on_worker = true;
    pthread_mutex_lock(&sim_lock);
    for (CUstream stream; (stream = unserved_stream()) || !queue_stopping;) {
        if (stream)
            serve(stream);
        else
            pthread_cond_wait(&work_arrived, &sim_lock);
    }
    pthread_mutex_unlock(&sim_lock);
    return unused;
}

/* It takes none of the program's signals, but faults reach their handlers, as in a driver. */
static bool start_thread(pthread_t *thread, void *(*run)(void *))
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGABRT};
    sigset_t blocked, before;
    sigfillset(&blocked);
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    bool started = pthread_create(thread, NULL, run, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

static CUresult append(CUstream stream, const struct work *work, struct task *after)
{
    if (!stream->first && worker_count <= busy_count && worker_count < MAX_WORKERS)
        worker_count += start_thread(&workers[worker_count], worker_main);
    if (work->kind == WORK_HOST && !has_host_thread)
        has_host_thread = start_thread(&host_thread, host_thread_main);
    bool can_run = worker_count && (work->kind != WORK_HOST || has_host_thread);
    struct task *task = can_run ? calloc(1, sizeof *task) : NULL;
    if (!task)
        return CUDA_ERROR_OUT_OF_MEMORY;
    task->work = *work;
    task->after = after ? task_retain(after) : NULL;
    task->references = 1;
    task->order = ++last_order;
    task->follows_copy = work->kind == WORK_HOST && stream->copied;
    stream->after_copies += task->follows_copy;
    stream->copied = work->kind == WORK_COPY || (stream->copied && work->kind != WORK_HOST);
    if (stream->first) {
        stream->last->next = task;
    } else {
        stream->first = task;
        object_retain(stream);
        TAILQ_INSERT_TAIL(&busy, stream, busy_link);
        busy_count++;
        pthread_cond_signal(&work_arrived);
    }
    stream->last = task;
    return CUDA_SUCCESS;
}

/* The legacy stream and the blocking streams of a context wait for each other. */
static bool waits_for(CUstream stream, CUstream other)
{
    return stream->object.context == other->object.context &&
           (other->leads ||
            (stream->legacy != other->legacy && stream_blocks(stream) && stream_blocks(other)));
}

CUresult queue_add_wait(CUstream stream, struct task *task)
{
    return append(stream, &(struct work){.kind = WORK_NOTHING}, task);
}

CUresult queue_add(CUstream stream, const struct work *work)
{
    CUstream other;
    TAILQ_FOREACH (other, &busy, busy_link)
        if (waits_for(stream, other))
            TRY(queue_add_wait(stream, other->last));
    return append(stream, work, NULL);
}

CUresult queue_follow_context(CUstream stream)
{
    CUstream other;
    TAILQ_FOREACH (other, &busy, busy_link)
        if (other != stream && other->object.context == stream->object.context)
            TRY(queue_add_wait(stream, other->last));
    return CUDA_SUCCESS;
}

void queue_await_room_for_host(CUstream stream)
{
    while (stream->copied && stream->after_copies >= MAX_AFTER_COPIES)
        await_progress();
}

bool queue_idle(CUstream stream)
{
    CUstream other;
    TAILQ_FOREACH (other, &busy, busy_link)
        if (other == stream || (stream->legacy && waits_for(stream, other)))
            return false;
    return true;
}

bool queue_held_only_by_rule(CUstream stream)
{
    CUstream other;
    TAILQ_FOREACH (other, &busy, busy_link)
        if (waits_for(stream, other))
            return !stream->first;
    return false;
}

CUresult queue_finish(CUstream stream)
{
    CUcontext context = stream->object.context;
    if (stream->legacy && !queue_idle(stream))
        TRY(queue_add(stream, &(struct work){.kind = WORK_NOTHING}));
    if (stream->last)
        task_wait(stream->last);
    return context->fault;
}

static bool has_work_up_to(CUcontext context, unsigned long long order)
{
    CUstream stream;
    TAILQ_FOREACH (stream, &busy, busy_link)
        if ((!context || stream->object.context == context) && stream->first->order <= order)
            return true;
    return false;
}

void queue_drain(CUcontext context)
{
    unsigned long long order = last_order;
    while (has_work_up_to(context, order))
        await_progress();
}

bool queue_stop_workers(void)
{
    struct timespec deadline;
    bool stopped = true;

    queue_stopping = true;
    /* A host function has called exit, and its stream's worker waits for it. */
    if (queue_on_worker)
        return false;
    pthread_cond_broadcast(&work_arrived);
    pthread_cond_signal(&host_turn_came);
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += STOP_PATIENCE_S;
    unsigned count = worker_count;
    bool had_host_thread = has_host_thread;
    pthread_mutex_unlock(&sim_lock);
    if (had_host_thread)
        stopped = pthread_timedjoin_np(host_thread, NULL, &deadline) == 0;
    for (unsigned i = 0; i < count; i++)
        stopped &= pthread_timedjoin_np(workers[i], NULL, &deadline) == 0;
    pthread_mutex_lock(&sim_lock);
    return stopped;
}
