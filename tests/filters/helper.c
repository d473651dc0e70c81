/* The process that pauses the threads keeps out of the program's affairs, whatever happens to it.
 */
#include "alias/pairs.h"
#include "bystander.h"
#include "filter.h"
#include "imports.h"

#include <errno.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static pid_t program;
static long (*next_ptrace)(int, pid_t, void *, void *);
/* Runs in the helper, after each of its requests. */
static void (*after_request)(int request, pid_t thread);

static long ptrace_with_hook(int request, pid_t thread, void *address, void *data)
{
    long result = next_ptrace(request, thread, address, data);
    int error = errno;

    if (after_request)
        after_request(request, thread);
    errno = error;
    return result;
}

static uint8_t *prepare(void)
{
    uint8_t *pages = pages_map(BYSTANDER_PAGES);

    program = getpid();
    EXPECT(next_ptrace = import_redirect("ptrace", ptrace_with_hook));
    alias_pair(pages, BYSTANDER_PAGES);
    return pages;
}

static char helper_name[16];

static void note_name(int request, pid_t thread)
{
    (void)request;
    (void)thread;
    syscall(SYS_prctl, PR_GET_NAME, helper_name);
}

TEST_ALONE(it_has_a_name_of_its_own)
{
    after_request = note_name;
    prepare();
    EXPECT_TEXT(helper_name, "pinshim-pause");
}

static void stop_the_group(int request, pid_t thread)
{
    if (request != PTRACE_INTERRUPT || thread != program)
        return;
    after_request = NULL;
    kill(-program, SIGSTOP);
}

static void be_a_job(void *unused)
{
    (void)unused;
    EXPECT_OK(setpgid(0, 0));
    uint8_t *pages = prepare();
    after_request = stop_the_group;
    alias_pair(pages, BYSTANDER_PAGES);
}

/* A shell waits to hear of the stop before it can be told to resume the job. */
TEST_ALONE(a_job_that_is_stopped_during_a_pause_stops_and_resumes)
{
    int status = 0;

    require_ptrace();
    pid_t job = child_start(be_a_job, NULL);
    for (uint64_t deadline = now_ns() + PATIENCE;
         !waitpid(job, &status, WUNTRACED | WNOHANG) && now_ns() < deadline;)
        sleep_ns(MILLISECOND);
    kill(-job, WIFSTOPPED(status) ? SIGCONT : SIGKILL);
    EXPECT(WIFSTOPPED(status));
    EXPECT_OK(child_finish(job));
}

static int requests_left;

static void die_in_time(int request, pid_t thread)
{
    (void)request;
    (void)thread;
    if (!--requests_left)
        syscall(SYS_kill, syscall(SYS_getpid), SIGKILL);
}

TEST_ALONE(killed_after_any_request_it_leaves_every_thread_running)
{
    uint8_t *pages = prepare();
    struct bystander *bystander = bystander_start(BLOCKS_SIGNALS, pages);

    after_request = die_in_time;
    for (int fatal = 1; requests_left <= 0; fatal += 1 + fatal / 8) {
        test_note("request %d", fatal);
        requests_left = fatal;
        log_capture_begin();
        EXPECT_OK(cu.MemHostRegister(pages, BYSTANDER_PAGES, CU_MEMHOSTREGISTER_DEVICEMAP));
        const char *log = log_capture_end();
        if (fatal == 1)
            EXPECT_TEXT(log, "the helper process was killed");
        bystander_await_round(bystander);
        EXPECT_OK(cu.MemHostUnregister(pages));
    }
    after_request = NULL;
    alias_pair(pages, BYSTANDER_PAGES);
    bystander_finish(bystander);
}

static uint32_t parent_thread, its_child, finished;

static long have_a_child(void)
{
    pid_t child = fork();

    if (!child) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        sleep_ns(100 * PATIENCE);
        _exit(0);
    }
    word_store(&parent_thread, (uint32_t)syscall(SYS_gettid));
    word_store(&its_child, (uint32_t)child);
    return child_finish(child);
}

/* Then long enough for a thread that SIGCHLD has woken to leave its call. */
static void end_the_child(int request, pid_t thread)
{
    if (request != PTRACE_INTERRUPT || thread != (pid_t)parent_thread)
        return;
    after_request = NULL;
    kill((pid_t)its_child, SIGKILL);
    sleep_ns(50 * MILLISECOND);
}

static long count_interruptions(void)
{
    int nothing = epoll_create1(0);
    long interruptions = 0;

    while (!word_load(&finished))
        interruptions += epoll_wait(nothing, &(struct epoll_event){0}, 1, 200) < 0;
    close(nothing);
    return interruptions;
}

static uint8_t *registered;
static CUcontext context;

static long register_as_the_child_ends(void)
{
    after_request = end_the_child;
    long result = cu.CtxSetCurrent(context) |
                  cu.MemHostRegister(registered, RANGE, CU_MEMHOSTREGISTER_DEVICEMAP);
    word_store(&finished, true);
    return result;
}

TEST_ALONE(a_workers_child_that_ends_during_a_pause_wakes_nobody)
{
    registered = prepare();
    context = fixture_context();
    struct caller *parent = caller_start(have_a_child);
    while (!word_load(&its_child))
        sleep_ns(MILLISECOND);
    struct caller *waiter = caller_start(count_interruptions);
    struct caller *registrar = caller_start_running(register_as_the_child_ends);

    EXPECT_EQ(count_interruptions(), 0);
    caller_finish(registrar, NULL);
    caller_finish(waiter, NULL);
    caller_finish(parent, NULL);
    EXPECT_OK(registrar->result);
    EXPECT_EQ(waiter->result, 0);
    unalias_range(registered, RANGE);
}

static unsigned names_read;
static ssize_t (*next_readlink)(const char *, char *, size_t);

static ssize_t counted_readlink(const char *path, char *name, size_t size)
{
    names_read++;
    return next_readlink(path, name, size);
}

static unsigned names_read_by_a_pair(uint8_t *pages)
{
    names_read = 0;
    alias_pair(pages, BYSTANDER_PAGES);
    return names_read;
}

/* As on Linux 4.9. A descriptor's name is what takes the time. */
TEST_ALONE(with_no_statx_it_reads_no_name_of_a_socket_or_a_pipe)
{
    int ends[2];

    EXPECT(filter_one_call(SYS_statx, SECCOMP_RET_ERRNO | ENOSYS));
    EXPECT(next_readlink = import_redirect("readlink", counted_readlink));
    uint8_t *pages = prepare();
    unsigned before = names_read_by_a_pair(pages);
    EXPECT_GE(before, 1);
    for (int i = 0; i < 100; i++) {
        sockets_open(ends, 0);
        EXPECT_OK(pipe(ends));
    }
    EXPECT_LE(names_read_by_a_pair(pages), before);
}
