#include "os/pause/pause.h"

#include "os/bare_call.h"
#include "os/basics.h"
#include "os/lines.h"
#include "os/pages.h"
#include "os/pause/tracer.h"
#include "os/signal_mask.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#define HELPER_STACK (128 * KIB)
#define PATIENCE_NS 1000000000ULL
/* A thread that would not stop is probably still stuck, so the next calls wait less for it. */
#define SHORT_PATIENCE_NS (PATIENCE_NS / 20)
#define GRUDGE_NS (5 * PATIENCE_NS)

enum {
    SPARE_DESCRIPTORS = 3,
    LIFETIME_SECONDS = 2
};

struct errand {
    pause_work_fn *work;
    void *data;
    struct pause *pause;
    bool shares_descriptors;
    volatile uint32_t may_start;
    enum stop_result result;
};

/* Not on the caller's stack, which the work may replace; nor mapped, which a limit may forbid. */
static struct {
    _Alignas(16) char stack[HELPER_STACK];
    struct errand errand;
    struct pause pause;
} helper_memory;
static uint64_t impatient_until;
static bool needs_naming;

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

/* In the helper's own copy of the table, and under its own limit. */
static void free_descriptors(void)
{
    struct rlimit limit;

    if (!getrlimit(RLIMIT_NOFILE, &limit))
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    for (int file = 0; file < SPARE_DESCRIPTORS && !has_spare_descriptors(); file++)
        close(file);
}

/*
 * Its handlers are its own. SIGCHLD tells of each stop, unless it is ignored. SIGALRM ends a helper
 * that hangs, and the kernel then lets the threads go.
 */
static void prepare_signals(void)
{
    const uint64_t default_action[4] = {0};

    bare_call(SYS_rt_sigaction, SIGCHLD, (long)default_action, 0, sizeof(uint64_t));
    bare_call(SYS_rt_sigaction, SIGALRM, (long)default_action, 0, sizeof(uint64_t));
    signal_mask_set(~SIGNAL_BIT(SIGALRM));
    alarm(LIFETIME_SECONDS);
}

/*
 * Another library may wrap these calls in a lock, which a stopped thread may hold. Better to hang
 * here, where dying does no harm, than in the middle of the work.
 */
static void try_wrapped_calls(void)
{
    uintptr_t page = pages_map(page_size(), PROT_NONE);

    if (page)
        (void)!mremap((void *)page, page_size(), page_size(), 0);
    pages_unmap(page, page_size());
    has_spare_descriptors();
}

__attribute__((noinline)) static void run_errand(struct errand *errand)
{
    /* A limit of 1 also keeps a core from being piped, should a seccomp filter kill the helper. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){1, 1});
    if (!errand->shares_descriptors)
        free_descriptors();

    prepare_signals();
    enum stop_result result = tracer_stop_all(errand->pause);
    if (result == STOP_DONE)
        try_wrapped_calls();
    /* The work must not be cut short. */
    alarm(0);
    signal_mask_set(UINT64_MAX);
    if (result == STOP_DONE && errand->work)
        errand->work(errand->pause, errand->data);
    errand->result = result;
    prepare_signals();
    tracer_release(errand->pause);
}

/* The two share thread-local state, a sanitizer's too, so only one runs real code at a time. */
UNCHECKED static int helper(void *data)
{
    struct errand *errand = data;

    bare_call(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL, 0, 0);
    if (bare_call(SYS_getppid, 0, 0, 0, 0) != errand->pause->process)
        return 0;
    while (!errand->may_start)
        bare_call(SYS_futex, (long)&errand->may_start, FUTEX_WAIT_PRIVATE, 0, 0);
    run_errand(errand);
    return 0;
}

/* With no signal at its exit, it is hidden from the program's wait calls. Returns its status. */
UNCHECKED __attribute__((noinline)) static int run_helper(struct errand *errand)
{
    int flags =
        CLONE_VM | CLONE_FS | CLONE_UNTRACED | (errand->shares_descriptors ? CLONE_FILES : 0);
    bool name_it = needs_naming;
    int status = 0;
    pid_t child = __clone(helper, helper_memory.stack + HELPER_STACK, flags, errand);

    if (child < 0)
        return 0;
    /* Yama lets a child trace its parent only if it is named. That ends with the child. */
    if (name_it)
        bare_call(SYS_prctl, PR_SET_PTRACER, child, 0, 0);
    errand->may_start = true;
    bare_call(SYS_futex, (long)&errand->may_start, FUTEX_WAKE_PRIVATE, 1, 0);
    while (bare_call(SYS_wait4, child, (long)&status, __WCLONE, 0) == -EINTR)
        continue;
    return status;
}

static enum stop_result attempt(pause_work_fn *work, void *data)
{
    struct errand *errand = &helper_memory.errand;
    struct pause *pause = &helper_memory.pause;

    *errand = (struct errand){.work = work,
                              .data = data,
                              .pause = pause,
                              .shares_descriptors = has_spare_descriptors(),
                              .result = STOP_FAILED};
    pause->process = getpid();
    pause->caller = (pid_t)syscall(SYS_gettid);
    pause->patience = nanoseconds() < impatient_until ? SHORT_PATIENCE_NS : PATIENCE_NS;
    pause->count = 0;

    int status = run_helper(errand);
    enum stop_result result = errand->result;
    if (result != STOP_FAILED || !WIFSIGNALED(status))
        return result;
    return WTERMSIG(status) == SIGALRM ? STOP_HUNG : STOP_FORBIDDEN;
}

/* From Linux 4.11 to 5.15, seccomp kills a process together with all that share its memory. */
static bool filter_kills_sharers(void)
{
    struct utsname system;
    char *rest;

    if (prctl(PR_GET_SECCOMP, 0, 0, 0, 0) != SECCOMP_MODE_FILTER || uname(&system))
        return false;
    long version = 1000 * strtol(system.release, &rest, 10);
    version += strtol(rest + 1, NULL, 10);
    return version >= 4011 && version <= 5015;
}

/* There, a child with memory of its own goes first, whenever there is a new filter. */
static bool ptrace_is_fatal(void)
{
    static long filters_tried;
    static bool fatal;
    int status = 0;

    if (!filter_kills_sharers())
        return false;
    long filters = read_number("/proc/thread-self/status", "Seccomp_filters:", 1);
    if (filters == filters_tried)
        return fatal;

    long child = syscall(SYS_clone, CLONE_UNTRACED, 0, 0, 0, 0);
    if (!child) {
        syscall(SYS_prctl, PR_SET_DUMPABLE, 0, 0, 0, 0);
        syscall(SYS_ptrace, PTRACE_SEIZE, 0, 0, 0);
        syscall(SYS_exit_group, 0);
    }
    if (child < 0 || syscall(SYS_wait4, child, &status, __WCLONE, NULL) != child)
        return true;
    filters_tried = filters;
    return fatal = WIFSIGNALED(status) && WTERMSIG(status) == SIGSYS;
}

/* Another namespace's /proc would name strangers as our threads. */
static bool proc_is_ours(void)
{
    char name[16] = "";

    return readlink("/proc/self", name, sizeof name - 1) > 0 && strtol(name, NULL, 10) == getpid();
}

static const char *pause_with_handlers_deferred(pause_work_fn *work, void *data)
{
    if (!proc_is_ours() || !tracer_count_threads(getpid()))
        return "/proc does not list this process's threads";
    enum stop_result result = ptrace_is_fatal() ? STOP_FORBIDDEN : attempt(work, data);
    /* Only if needed: naming the helper displaces any tracer that the program has named. */
    if (result == STOP_FORBIDDEN && !needs_naming && !ptrace_is_fatal() &&
        read_number("/proc/sys/kernel/yama/ptrace_scope", "", 0) == 1) {
        needs_naming = true;
        result = attempt(work, data);
        needs_naming = result != STOP_FORBIDDEN;
    }

    switch (result) {
    case STOP_DONE:
        impatient_until = 0;
        return NULL;
    case STOP_FORBIDDEN:
        return "ptrace is refused, as under a debugger, under seccomp or in a process that is not "
               "dumpable";
    case STOP_TIMED_OUT:
        impatient_until = nanoseconds() + GRUDGE_NS;
        return "a thread is in a system call that does not end";
    case STOP_HUNG:
        return "a paused thread held a lock that another library takes in mmap or open";
    case STOP_WOULD_FAIL_REQUEST:
        return "an io_uring's worker waits in a request, which a pause would fail";
    default:
        return "no helper process could be run";
    }
}

const char *pause_threads(pause_work_fn *work, void *data)
{
    uint64_t mask = signal_mask_defer_handlers();
    const char *obstacle = pause_with_handlers_deferred(work, data);

    signal_mask_set(mask);
    return obstacle;
}
