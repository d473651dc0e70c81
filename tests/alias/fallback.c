/* Where threads cannot be paused no page is swapped, nothing is lost, and the log says why. */
#include "buffer.h"
#include "bystander.h"
#include "imports.h"
#include "pairs.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <unistd.h>

static void expect_mirror(const char *reason)
{
    struct buffer buffer = {.host = pages_map(2 * BYSTANDER_PAGES), .size = BYSTANDER_PAGES};
    struct bystander *bystander = bystander_start(BLOCKS_SIGNALS, buffer.host + buffer.size);

    log_capture_begin();
    fixture_register(buffer.host, 2 * BYSTANDER_PAGES, CU_MEMHOSTREGISTER_DEVICEMAP);
    EXPECT_TEXT(log_capture_end(), reason);
    EXPECT(!is_aliased(buffer.host));
    buffer_get_device(&buffer);
    buffer_fill_by_gpu(&buffer, 1);
    EXPECT_PATTERN(buffer.host, buffer.size, 1);
    buffer_unregister(&buffer);
    bystander_finish(bystander);
}

static void prepare(void)
{
    alias_pair(pages_map(RANGE), RANGE);
    fixture_kernels();
}

/* In a child, which ends with no leak check: that needs ptrace too. */
static void register_under_a_filter(void *action)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ptrace, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, *(unsigned *)action),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };

    prepare();
    EXPECT_OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    EXPECT_OK(
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT_OF(steps), steps}));
    expect_mirror("cannot be aliased: ptrace is refused");
}

TEST_ALONE(a_filter_that_refuses_ptrace)
{
    EXPECT_OK(
        child_finish(child_start(register_under_a_filter, &(unsigned){SECCOMP_RET_ERRNO | EPERM})));
}

TEST_ALONE(a_filter_that_kills_for_ptrace)
{
    EXPECT_OK(child_finish(child_start(register_under_a_filter, &(unsigned){SECCOMP_RET_KILL})));
}

/* Root may trace anything. In a child, so that no thread keeps its privileges. */
static void run_without_privileges(void (*body)(void *))
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct none[2] = {{0}};

    require_ptrace();
    EXPECT_OK(syscall(SYS_capset, &header, none));
    EXPECT_OK(child_finish(child_start(body, NULL)));
}

static void register_while_not_dumpable(void *unused)
{
    (void)unused;
    prepare();
    EXPECT_OK(prctl(PR_SET_DUMPABLE, 0));
    expect_mirror("cannot be aliased");
    EXPECT_EQ(prctl(PR_GET_DUMPABLE), 0);
}

TEST_ALONE(a_process_that_is_not_dumpable_stays_so)
{
    run_without_privileges(register_while_not_dumpable);
}

static void unregister_while_not_dumpable(void *unused)
{
    uint8_t *pages = pages_map(BYSTANDER_PAGES + RANGE), *purged = pages + BYSTANDER_PAGES;

    (void)unused;
    prepare();
    struct bystander *bystander = bystander_start(BLOCKS_SIGNALS, pages);
    pattern_fill(purged, RANGE, 2);
    alias_range(pages, BYSTANDER_PAGES + RANGE);
    EXPECT_OK(prctl(PR_SET_DUMPABLE, 0));
    log_capture_begin();
    EXPECT_OK(cu.MemHostUnregister(pages));
    EXPECT_TEXT(log_capture_end(), "stays in pinned memory for now: ptrace is refused");
    EXPECT(is_aliased(pages));
    EXPECT_OK(madvise(purged, RANGE, MADV_DONTNEED));
    EXPECT_BYTES(purged, pages_map(RANGE), RANGE);

    EXPECT_OK(prctl(PR_SET_DUMPABLE, 1));
    /* On a slow machine that takes several pauses. */
    for (uint8_t *page = pages; page < purged; page += page_size())
        while (is_aliased(page))
            sleep_ns(MILLISECOND);
    bystander_finish(bystander);
    expect_ordinary(pages, BYSTANDER_PAGES, "rw-p");
}

TEST_ALONE(pages_come_back_by_themselves_once_threads_can_be_paused_again)
{
    run_without_privileges(unregister_while_not_dumpable);
}

/* A page that it protects would wait for a thread that is paused. */
TEST_ALONE(a_userfaultfd_is_open)
{
    const int user_mode_only = 1; /* which needs no privilege; Linux 5.11 */

    prepare();
    if (syscall(SYS_userfaultfd, O_CLOEXEC) < 0 && syscall(SYS_userfaultfd, user_mode_only) < 0)
        test_skip("this kernel has no userfaultfd");
    uint8_t *pages = pages_map(RANGE);
    fixture_register(pages, RANGE, CU_MEMHOSTREGISTER_DEVICEMAP);
    EXPECT(!is_aliased(pages));
}

static int (*next_open)(const char *, int, int);

static int open_without_proc(const char *path, int flags, int mode)
{
    return next_open(strncmp(path, "/proc/", strlen("/proc/")) ? path : "", flags, mode);
}

TEST_ALONE(there_is_no_proc)
{
    prepare();
    EXPECT(next_open = import_redirect("open64", open_without_proc));
    expect_mirror("cannot be aliased: its mappings cannot be read from /proc");
}

static pid_t program;
static void *(*next_mremap)(void *, size_t, size_t, int, void *);

/* As if it waited for a lock, which only a thread of the program's can drop. */
static void *mremap_that_hangs(void *from, size_t old_size, size_t size, int flags, void *to)
{
    while (getpid() != program)
        syscall(SYS_ppoll, NULL, 0, NULL, NULL, 0);
    return next_mremap(from, old_size, size, flags, to);
}

TEST_ALONE(a_wrapper_that_waits_for_a_paused_thread)
{
    prepare();
    program = getpid();
    EXPECT(next_mremap = import_redirect("mremap", mremap_that_hangs));
    expect_mirror("cannot be aliased: a paused thread held a lock");
}

static void run_under_a_debugger(void *unused)
{
    (void)unused;
    prepare();
    EXPECT_OK(ptrace(PTRACE_TRACEME, 0, NULL, NULL));
    expect_mirror("cannot be aliased: ptrace is refused");
}

/* Any signal would stop the child for us. */
TEST_ALONE(a_debugger_sees_no_signal)
{
    require_ptrace();
    EXPECT_OK(child_finish(child_start(run_under_a_debugger, NULL)));
}
