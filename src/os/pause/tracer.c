#include "os/pause/tracer.h"

#include "os/lines.h"
#include "os/pause/restart.h"
#include "os/pause/system_call.h"
#include "os/signal_mask.h"

#include <errno.h>
#include <linux/futex.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    /* Of the 20 ms that a pause may last, the rest is for the last piece of work and for waking. */
    PAUSE_NS = 12000000,
    LEAST_WORK_NS = 4000000,
    /* A thread that takes longer to stop is in a system call that cannot be interrupted. */
    PROMPT_NS = 4000000,
    HEAD_START_NS = 500000
};

size_t tracer_count_threads(const struct pause *pause)
{
    struct stat status;

    return stat(pause->folder, &status) || status.st_nlink < 2 ? 0 : status.st_nlink - 2;
}

static bool has_ended(const struct pause *pause, pid_t thread)
{
    struct lines lines;

    lines_open_of_thread(&lines, pause->process, thread, "stat");
    const char *line = lines_next(&lines);
    const char *name_end = line ? strrchr(line, ')') : NULL;
    bool ended = name_end ? name_end[2] == 'Z' || name_end[2] == 'X'
                          : lines.failed && (errno == ENOENT || errno == ESRCH);
    lines_close(&lines);
    return ended;
}

/* An io_uring's worker never leaves the kernel, so nothing could restart a request that it is in.
 */
static bool is_waiting_ring_worker(const struct pause *pause, pid_t thread)
{
    struct lines lines;
    void *list = NULL;
    size_t size;

    /* Every thread of glibc's has this list, and asking is cheaper than reading a file. */
    if (syscall(SYS_get_robust_list, thread, &list, &size) || list)
        return false;
    lines_open_of_thread(&lines, pause->process, thread, "stat");
    const char *line = lines_next(&lines);
    bool sleeps = line && strstr(line, " (iou-wrk-") && strstr(line, ") S ");
    lines_close(&lines);
    if (!sleeps)
        return false;
    lines_open_of_thread(&lines, pause->process, thread, "wchan");
    const char *place = lines_next(&lines);
    bool in_request = place && strcmp(place, "0") != 0 && !strstr(place, "io_wq");
    lines_close(&lines);
    return in_request;
}

struct search {
    struct pause *pause;
    enum stop_result result;
    pid_t parents[256];
    size_t parent_count;
    bool main_has_ended; /* it stays listed, and can be neither stopped nor waited for */
};

static bool is_known(const struct pause *pause, pid_t thread)
{
    for (size_t i = 0; i < pause->count; i++)
        if (pause->tracees[i].thread == thread)
            return true;
    return false;
}

/* True ends the search. */
static bool interrupt(int thread, void *data)
{
    struct search *search = data;
    struct pause *pause = search->pause;

    if (pause->count == COUNT_OF(pause->tracees)) {
        search->result = STOP_FAILED;
    } else if (is_waiting_ring_worker(pause, thread)) {
        search->result = STOP_WOULD_FAIL_REQUEST;
    } else if (!ptrace(PTRACE_SEIZE, thread, NULL, (void *)PTRACE_O_TRACESYSGOOD)) {
        ptrace(PTRACE_INTERRUPT, thread, NULL, NULL);
        pause->tracees[pause->count++] = (struct tracee){.thread = thread};
    } else if (errno != ESRCH && !is_known(pause, thread)) {
        if (!has_ended(pause, thread))
            search->result = STOP_FORBIDDEN;
        else if (thread == pause->process)
            search->main_has_ended = true;
    }
    return search->result != STOP_DONE;
}

static bool has_children(const struct pause *pause, pid_t thread)
{
    struct lines lines;

    lines_open_of_thread(&lines, pause->process, thread, "children");
    bool has_any = lines_next(&lines);
    lines_close(&lines);
    return has_any;
}

static bool interrupt_or_put_off(int thread, void *data)
{
    struct search *search = data;

    if (thread == search->pause->process)
        return false;
    if (search->parent_count == COUNT_OF(search->parents) || !has_children(search->pause, thread))
        return interrupt(thread, search);
    search->parents[search->parent_count++] = thread;
    return false;
}

/*
 * The kernel drops an ignored signal only if the thread that it is sent to is not traced. Else it
 * wakes any thread that still runs, with EINTR. So the main thread, which is sent the process's
 * signals, goes after the others, and threads that have children, and so get SIGCHLD, go last.
 */
static void interrupt_all(struct search *search)
{
    search->parent_count = 0;
    if (numbered_entries(search->pause->folder, interrupt_or_put_off, search) == SCAN_FAILED)
        search->result = STOP_FAILED;
    if (search->result == STOP_DONE)
        interrupt(search->pause->process, search);
    for (size_t i = 0; i < search->parent_count && search->result == STOP_DONE; i++)
        interrupt(search->parents[i], search);
}

static void forget(struct pause *pause, size_t index)
{
    pause->tracees[index] = pause->tracees[--pause->count];
}

/* False if the thread is gone. */
static bool poll_tracee(struct tracee *tracee)
{
    int status = 0;
    long heard = syscall(SYS_wait4, tracee->thread, &status, __WALL | WNOHANG, NULL);

    if (!heard)
        return true;
    tracee->stopped = heard > 0 && WIFSTOPPED(status);
    /* Every stop but a signal's has an event in the upper bits. */
    tracee->signal = tracee->stopped && !(status >> 16) ? WSTOPSIG(status) : 0;
    return tracee->stopped;
}

static void await_news(void)
{
    uint64_t child_signal = SIGNAL_BIT(SIGCHLD);

    syscall(SYS_rt_sigtimedwait, &child_signal, NULL, &(struct timespec){.tv_nsec = PROMPT_NS / 4},
            sizeof child_signal);
}

/* False if the deadline passes, or `silence` does with no news. */
static bool await_stops(struct search *search, uint64_t silence, uint64_t deadline)
{
    struct pause *pause = search->pause;
    uint64_t last_news = nanoseconds();

    for (;; await_news()) {
        uint64_t now = nanoseconds();
        size_t running = 0;

        for (size_t i = pause->count; i-- > 0;) {
            struct tracee *tracee = &pause->tracees[i];
            if (tracee->stopped)
                continue;
            if (!poll_tracee(tracee)) {
                forget(pause, i);
            } else if (tracee->stopped) {
                last_news = now;
            } else if (tracee->slow && tracee->thread == pause->process &&
                       has_ended(pause, tracee->thread)) {
                forget(pause, i);
                search->main_has_ended = true;
            } else {
                running++;
                /* The caller is in wait4 and only lacks a core, so it never counts as slow. */
                if (tracee->thread == pause->caller)
                    last_news = now;
            }
        }
        if (!running)
            return true;
        if (now > deadline || (now > last_news && now - last_news > silence))
            return false;
    }
}

static void put_main_first(struct pause *pause)
{
    for (size_t i = 1; i < pause->count; i++) {
        struct tracee tracee = pause->tracees[i];
        if (tracee.thread == pause->process) {
            pause->tracees[i] = pause->tracees[0];
            pause->tracees[0] = tracee;
        }
    }
}

/* Puts the main thread first in the list: while it is traced, ignored signals wake the others. */
static void restart_calls(struct pause *pause, bool slow_ones_too)
{
    int *main_signal = NULL;

    put_main_first(pause);
    for (size_t i = 0; i < pause->count; i++) {
        struct tracee *tracee = &pause->tracees[i];
        struct stopped_thread stopped = {pause->process, tracee->thread, tracee->signal,
                                         main_signal};

        if (!tracee->stopped || (tracee->slow && !slow_ones_too))
            continue;
        restart_interrupted_call(&stopped);
        tracee->signal = stopped.signal;
        if (tracee->thread == pause->process)
            main_signal = &tracee->signal;
    }
}

static void detach(const struct tracee *tracee)
{
    ptrace(PTRACE_DETACH, tracee->thread, NULL, (void *)(intptr_t)tracee->signal);
}

/* A slow thread stays stopped once it is, or two of them could take turns for ever. */
static void let_prompt_ones_go(struct pause *pause)
{
    size_t kept = 0;

    restart_calls(pause, false);
    for (size_t i = 0; i < pause->count; i++) {
        struct tracee *tracee = &pause->tracees[i];
        tracee->slow |= !tracee->stopped;
        if (tracee->slow)
            pause->tracees[kept++] = *tracee;
        else
            detach(tracee);
    }
    pause->count = kept;
}

enum stop_result tracer_stop_all(struct pause *pause)
{
    struct search search = {.pause = pause};
    uint64_t began = nanoseconds();
    uint64_t deadline = began + pause->patience;

    /* Only a thread that runs can start another, so the count is true once all have stopped. */
    do {
        if (nanoseconds() > deadline)
            return STOP_TIMED_OUT;
        interrupt_all(&search);
        if (!await_stops(&search, PROMPT_NS, deadline)) {
            let_prompt_ones_go(pause);
            if (!await_stops(&search, UINT64_MAX, deadline))
                return STOP_TIMED_OUT;
            began = nanoseconds();
        }
    } while (search.result == STOP_DONE &&
             pause->count + search.main_has_ended != tracer_count_threads(pause));

    /* Waking the threads takes about as long as stopping them did. */
    uint64_t now = nanoseconds();
    pause->work_until =
        now + max_size(PAUSE_NS - min_size(2 * (now - began), PAUSE_NS), LEAST_WORK_NS);
    return search.result;
}

static bool process_has_signal(const struct pause *pause)
{
    struct lines lines;

    lines_open_of_thread(&lines, pause->process, pause->process, "status");
    bool has_any = lines_find_signals(&lines, "ShdPnd:");
    lines_close(&lines);
    return has_any;
}

/*
 * The helper's exit lets all threads go at once: one by one, the first could take the helper's core
 * while the rest stand still. But the exit would drop a signal that a thread was about to take. And
 * one for the whole process is the main thread's by custom, so that gets a start.
 */
void tracer_release(struct pause *pause)
{
    bool any_has_signal = false;

    restart_calls(pause, true);
    for (size_t i = 0; i < pause->count; i++)
        any_has_signal |= pause->tracees[i].signal != 0;
    for (size_t i = 0; i < pause->count; i++) {
        const struct tracee *tracee = &pause->tracees[i];
        bool is_main = tracee->thread == pause->process;
        bool gets_a_start = is_main && process_has_signal(pause);

        if (tracee->signal || gets_a_start || (is_main && any_has_signal))
            detach(tracee);
        if (gets_a_start)
            syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = HEAD_START_NS}, NULL);
    }
}

bool pause_has_time(const struct pause *pause)
{
    return nanoseconds() < pause->work_until;
}

bool pause_has_shared_sleeper(const struct pause *pause, uintptr_t start, uintptr_t end)
{
    for (size_t i = 0; i < pause->count; i++) {
        struct system_call call;
        /* A timed wait that was interrupted before goes on under another number. */
        if (system_call_read(pause->tracees[i].thread, &call) && call.will_restart &&
            (call.number == SYS_futex || call.number == SYS_restart_syscall) &&
            call.arguments[0] - start < end - start && !(call.arguments[1] & FUTEX_PRIVATE_FLAG) &&
            (call.arguments[1] & FUTEX_CMD_MASK) <= FUTEX_CMP_REQUEUE_PI + 1)
            return true;
    }
    return false;
}
