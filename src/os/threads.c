#include "os/threads.h"

#include "os/fault.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SIGNAL_BIT(number) (1ULL << ((number)-1))

/* Programs cannot block this one; libc does, with all the rest, while a thread starts or ends. */
enum {
    LIBC_SIGNAL = 32,
    PATIENCE_NS = 50000000,
    RETRY_NS = 100000
};

static bool read_blocked(int thread, uint64_t *blocked)
{
    struct lines lines;
    char path[64];

    *blocked = 0;
    snprintf(path, sizeof path, "/proc/self/task/%d/status", thread);
    lines_open(&lines, path);
    for (char *line; (line = lines_next(&lines));) {
        if (!strncmp(line, "State:\tZ", strlen("State:\tZ")))
            break;
        if (!strncmp(line, "SigBlk:", strlen("SigBlk:"))) {
            *blocked = strtoul(line + strlen("SigBlk:"), NULL, 16);
            break;
        }
    }
    bool known = !lines.failed || errno == ENOENT || errno == ESRCH;
    lines_close(&lines);
    return known;
}

#ifdef __SANITIZE_THREAD__
static bool is_not_main(int thread, void *found)
{
    *(int *)found = thread;
    return thread != getpid();
}

/* Its own thread blocks every signal and never writes the program's data. It starts first. */
static bool belongs_to_sanitizer(int thread)
{
    int second = 0;

    numbered_entries("/proc/self/task", is_not_main, &second);
    return thread == second;
}
#else
static bool belongs_to_sanitizer(int thread)
{
    (void)thread;
    return false;
}
#endif

static bool blocks_faults(int thread, void *deadline)
{
    uint64_t blocked;

    if (thread == syscall(SYS_gettid))
        return false;
    while (read_blocked(thread, &blocked)) {
        if (!(blocked & SIGNAL_BIT(SIGSEGV)) || belongs_to_sanitizer(thread))
            return false;
        if (!(blocked & SIGNAL_BIT(LIBC_SIGNAL)) || nanoseconds() > *(uint64_t *)deadline)
            break;
        nanosleep(&(struct timespec){.tv_nsec = RETRY_NS}, NULL);
    }
    return true;
}

bool threads_can_take_faults(void)
{
    uint64_t deadline = nanoseconds() + PATIENCE_NS;

    return numbered_entries("/proc/self/task", blocks_faults, &deadline) == SCAN_NONE;
}

/* A thread's robust list lies in its control block, which libc puts at the top of its stack. */
static bool has_stack_top_in(int thread, void *data)
{
    const uintptr_t *extent = data;
    uintptr_t head = 0;
    size_t size;

    return thread != getpid() && !syscall(SYS_get_robust_list, thread, &head, &size) &&
           head >= extent[0] && head < extent[1];
}

bool threads_stack_in(const struct vma *vma, uintptr_t start)
{
    uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    uintptr_t extent[] = {start, vma->end};

    return !strncmp(vma->name, "[stack", strlen("[stack")) || (here >= start && here < vma->end) ||
           numbered_entries("/proc/self/task", has_stack_top_in, extent) != SCAN_NONE;
}

void thread_block_signals(sigset_t *old)
{
    sigset_t blocked;

    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_BLOCK, &blocked, old);
}

bool thread_start(void *(*run)(void *), const char *name)
{
    struct fault_scope scope;
    pthread_t thread;
    sigset_t old;

    /* The thread inherits this mask, and must never be seen with faults blocked. */
    fault_scope_open(&scope);
    thread_block_signals(&old);
    bool started = !pthread_create(&thread, NULL, run, NULL);
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    fault_scope_close(&scope);
    if (started) {
        pthread_setname_np(thread, name);
        pthread_detach(thread);
    }
    return started;
}
