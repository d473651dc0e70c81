#include "os/pause/pause.h"

#include "os/bare_call.h"
#include "os/basics.h"
#include "os/lines.h"
#include "os/pause/tracer.h"
#include "os/seccomp.h"
#include "os/signal_mask.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define HELPER_STACK (128 * KIB)
#define PATIENCE_NS 1000000000ULL
/* A thread that would not stop is probably still stuck, so the next calls wait less for it. */
#define SHORT_PATIENCE_NS (PATIENCE_NS / 20)
#define IMPATIENCE_NS (5 * PATIENCE_NS)

enum {
    SPARE_DESCRIPTORS = 3,
    STAGE_SECONDS = 2
};

static const char *const obstacles[] = {
    [STOP_FORBIDDEN] = "ptrace is refused, as under a debugger or when the process is not dumpable",
    [STOP_TIMED_OUT] = "a thread is in a system call that does not end",
    [STOP_HUNG] = "a paused thread held a lock that another library takes in mmap or open",
    [STOP_KILLED] = "the helper process was killed",
    [STOP_WOULD_FAIL_REQUEST] = "an io_uring's worker waits in a request, which a pause would fail",
    [STOP_FAILED] = "no helper process could be run",
};

struct helper_task {
    pause_work_fn *work;
    void *data;
    bool shares_descriptors;
    volatile uint32_t may_start;
    enum stop_result result;
};

/* Not on the caller's stack, which the work may replace; nor mapped, which a limit may forbid. */
static struct {
    _Alignas(16) char stack[HELPER_STACK];
    struct helper_task task;
    struct pause pause;
} helper_memory;
static uint64_t impatient_until;
static bool must_declare_tracer;

static bool has_spare_descriptors(void)
{
    int files[SPARE_DESCRIPTORS];
    size_t count = 0;

    while (count < COUNT_OF(files) && (files[count] = open("/", O_PATH | O_CLOEXEC)) >= 0)
        count++;
    for (size_t i = 0; i < count; i++)
        close(files[i]);
    return count == COUNT_OF(files);
}

/* For a program that has no descriptor left: only the helper's own table and limit change. */
static void free_descriptors(void)
{
    struct rlimit limit;

    if (!getrlimit(RLIMIT_NOFILE, &limit))
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    for (int file = 0; file < SPARE_DESCRIPTORS && !has_spare_descriptors(); file++)
        close(file);
}

/*
 * The helper's handlers are its own. SIGCHLD tells it of each stop, unless that is ignored. SIGALRM
 * ends it if it hangs, as when another library wraps mmap in a lock that a paused thread holds.
 */
static void prepare_signals(void)
{
    const uint64_t default_action[4] = {0};

    bare_call(SYS_rt_sigaction, SIGCHLD, (long)default_action, 0, sizeof(uint64_t));
    bare_call(SYS_rt_sigaction, SIGALRM, (long)default_action, 0, sizeof(uint64_t));
    signal_mask_set(~SIGNAL_BIT(SIGALRM));
}

__attribute__((noinline)) static void run_task(struct helper_task *task)
{
    /* A limit of 1 also keeps a core from being piped, should a seccomp filter kill the helper. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){1, 1});
    if (!task->shares_descriptors)
        free_descriptors();

    prepare_signals();
    alarm(STAGE_SECONDS);
    enum stop_result result = tracer_stop_all(&helper_memory.pause);
    alarm(STAGE_SECONDS);
    if (result == STOP_DONE && task->work)
        task->work(&helper_memory.pause, task->data);
    task->result = result;
    alarm(STAGE_SECONDS);
    tracer_release(&helper_memory.pause);
}

/* Helper and caller share thread-local state, a sanitizer's too, so they take turns to use it. */
UNCHECKED static int helper(void *data)
{
    struct helper_task *task = data;

    bare_call(SYS_prctl, PR_SET_NAME, (long)"pinshim-pause", 0, 0);
    bare_call(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL, 0, 0);
    if (bare_call(SYS_getppid, 0, 0, 0, 0) != helper_memory.pause.process)
        return 0;
    while (!task->may_start)
        bare_call(SYS_futex, (long)&task->may_start, FUTEX_WAIT_PRIVATE, 0, 0);
    run_task(task);
    return 0;
}

/* With no signal at its exit, it is hidden from the program's wait calls. Returns its status. */
UNCHECKED __attribute__((noinline)) static int run_helper(struct helper_task *task)
{
    int flags = CLONE_VM | CLONE_FS | CLONE_UNTRACED | (task->shares_descriptors ? CLONE_FILES : 0);
    bool declares_it = must_declare_tracer;
    int status = 0;
    pid_t child = __clone(helper, helper_memory.stack + HELPER_STACK, flags, task);

    if (child < 0)
        return 0;
    /*
     * A stop for the program's group must not stop the helper: the threads that it holds would
     * never report theirs. One may have come already, so the helper cannot see to this itself.
     */
    bare_call(SYS_setpgid, child, child, 0, 0);
    bare_call(SYS_kill, child, SIGCONT, 0, 0);
    /* Yama lets a child trace its parent only if that declares it. That ends with the child. */
    if (declares_it)
        bare_call(SYS_prctl, PR_SET_PTRACER, child, 0, 0);
    task->may_start = true;
    bare_call(SYS_futex, (long)&task->may_start, FUTEX_WAKE_PRIVATE, 1, 0);
    while (bare_call(SYS_wait4, child, (long)&status, __WCLONE, 0) == -EINTR)
        continue;
    return status;
}

static enum stop_result attempt(pause_work_fn *work, void *data)
{
    struct helper_task *task = &helper_memory.task;
    struct pause *pause = &helper_memory.pause;

    *task = (struct helper_task){work, data, has_spare_descriptors(), .result = STOP_FAILED};
    pause->patience = nanoseconds() < impatient_until ? SHORT_PATIENCE_NS : PATIENCE_NS;
    pause->count = 0;

    int status = run_helper(task);
    enum stop_result result = task->result;
    if (result != STOP_FAILED || !WIFSIGNALED(status))
        return result;
    if (WTERMSIG(status) == SIGALRM)
        return STOP_HUNG;
    return WTERMSIG(status) == SIGSYS ? STOP_FORBIDDEN : STOP_KILLED;
}

/* Without getsockopt, a socket's interrupted call could not be given its rest or its deadline. */
UNCHECKED static bool helper_calls_get_through(void)
{
    return bare_call(SYS_ptrace, PTRACE_SEIZE, 0, 0, 0) == -ESRCH &&
           bare_call(SYS_getsockopt, -1, 0, 0, 0) == -EBADF &&
           bare_call(SYS_setpgid, 0, -1, 0, 0) == -EINVAL;
}

/* Another namespace's /proc would name strangers as our threads. */
static bool proc_is_ours(void)
{
    char name[16] = "";

    return readlink("/proc/self", name, sizeof name - 1) > 0 && strtol(name, NULL, 10) == getpid();
}

static const char *pause_with_handlers_deferred(pause_work_fn *work, void *data)
{
    static struct seccomp_trial trial = {.calls_get_through = helper_calls_get_through};
    struct pause *pause = &helper_memory.pause;

    pause->process = getpid();
    pause->caller = (pid_t)syscall(SYS_gettid);
    snprintf(pause->folder, sizeof pause->folder, "/proc/%d/task", pause->process);
    if (!proc_is_ours() || !tracer_count_threads(pause))
        return "/proc does not list this process's threads";
    if (!seccomp_allows(&trial))
        return trial.failed_under ? "ptrace is refused by a seccomp filter"
                                  : obstacles[STOP_FAILED];

    enum stop_result result = attempt(work, data);
    /* Only if needed: declaring the helper displaces any tracer that the program has declared. */
    if (result == STOP_FORBIDDEN && !must_declare_tracer &&
        read_number("/proc/sys/kernel/yama/ptrace_scope", "", 0) == 1) {
        must_declare_tracer = true;
        result = attempt(work, data);
        must_declare_tracer = result != STOP_FORBIDDEN;
    }

    if (result == STOP_DONE || result == STOP_TIMED_OUT)
        impatient_until = result == STOP_DONE ? 0 : nanoseconds() + IMPATIENCE_NS;
    return obstacles[result];
}

const char *pause_threads(pause_work_fn *work, void *data)
{
    uint64_t mask = signal_mask_defer_handlers();
    const char *obstacle = pause_with_handlers_deferred(work, data);

    signal_mask_set(mask);
    return obstacle;
}
