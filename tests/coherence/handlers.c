/* The program's own SIGSEGV handling gets each of the program's faults, and none of the shim's. */
#include "work.h"
#include "writer.h"

#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    FOREIGN_FAULT = 99
};

static uint8_t *trap;
static volatile sig_atomic_t repairs, relays, on_alternate_stack, had_its_mask;
static struct sigaction displaced;

/* What a garbage collector does: opens the page, and lets the write run again. */
static void repair(int number, siginfo_t *info, void *context)
{
    stack_t stack;
    sigset_t mask;
    (void)context;
    if (number != SIGSEGV || info->si_addr != trap)
        _exit(FOREIGN_FAULT);
    sigaltstack(NULL, &stack);
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    on_alternate_stack = (stack.ss_flags & SS_ONSTACK) != 0;
    had_its_mask = sigismember(&mask, SIGSEGV) && sigismember(&mask, SIGUSR2);
    repairs++;
    mprotect(trap, 1, PROT_READ | PROT_WRITE);
}

/* What a crash reporter does: takes note, and calls the handler that it displaced. */
static void relay(int number, siginfo_t *info, void *context)
{
    relays++;
    displaced.sa_sigaction(number, info, context);
}

static void install(void (*handler)(int, siginfo_t *, void *), int flags)
{
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags};
    sigaddset(&action.sa_mask, SIGUSR2);
    EXPECT_OK(sigaction(SIGSEGV, &action, &displaced));
}

static void fault(void)
{
    if (!trap)
        trap = pages_map(page_size());
    EXPECT_OK(mprotect(trap, 1, PROT_NONE));
    *(volatile uint8_t *)trap = 1;
}

/* Has the shim swap pages under a writer, and take a fault in a range that has gone. */
static void provoke_the_shim(void)
{
    fixture_kernels();
    struct buffer buffer = buffer_create(SHAPE_RAGGED);
    struct writer *writer = writer_start(&buffer, WRITER_PLAIN);
    register_repeatedly(&buffer);
    writer_finish(writer);

    buffer_register(&buffer, CU_MEMHOSTREGISTER_DEVICEMAP);
    pages_replace(buffer.pages, buffer.pages_size, PROT_NONE);
    work_delay(NULL);
    buffer_unregister(&buffer);
}

TEST_ALONE(a_handler_installed_first_keeps_working)
{
    stack_t stack = {.ss_sp = pages_map(256 * KIB), .ss_size = 256 * KIB}, earlier;
    EXPECT_OK(sigaltstack(&stack, &earlier));
    install(repair, SA_ONSTACK);
    provoke_the_shim();
    fault();
    fault();
    EXPECT_OK(sigaltstack(&earlier, NULL));
    EXPECT_EQ(repairs, 2);
    EXPECT(on_alternate_stack);
    EXPECT(had_its_mask);
}

TEST_ALONE(a_handler_installed_later_keeps_working)
{
    provoke_the_shim();
    install(repair, 0);
    fault();
    provoke_the_shim();
    fault();
    EXPECT_EQ(repairs, 2);
}

TEST_ALONE(handlers_that_chain_run_once_each)
{
    install(repair, 0);
    provoke_the_shim();
    install(relay, 0);
    fault();
    provoke_the_shim();
    fault();
    EXPECT_EQ(relays, 2);
    EXPECT_EQ(repairs, 2);

    EXPECT_OK(sigaction(SIGSEGV, &displaced, NULL));
    provoke_the_shim();
    fault();
    EXPECT_EQ(relays, 2);
    EXPECT_EQ(repairs, 3);
}

/* The sweep reads the range on a thread of its own, with no call to warn the shim. */
TEST_ALONE(a_handler_installed_while_work_is_outstanding_sees_no_foreign_fault)
{
    fixture_kernels();
    struct buffer buffer = buffer_create(SHAPE_SMALL);
    CUstream stream = fixture_stream();
    buffer_register(&buffer, CU_MEMHOSTREGISTER_DEVICEMAP);
    struct gate *gate = gate_close(stream);
    work_delay(stream);
    install(repair, 0);
    sleep_ns(5 * MILLISECOND);
    pages_replace(buffer.pages, buffer.pages_size, PROT_NONE);
    sleep_ns(25 * MILLISECOND);
    gate_open(gate);
    buffer_unregister(&buffer);
    fault();
    EXPECT_EQ(repairs, 1);
}

static sigjmp_buf escape;

static void leave(int number)
{
    siglongjmp(escape, number);
}

TEST_ALONE(a_plain_handler_may_jump_out)
{
    static volatile int escapes;
    signal(SIGSEGV, leave);
    while (escapes < 2) {
        if (sigsetjmp(escape, 1) == SIGSEGV) {
            escapes++;
            continue;
        }
        provoke_the_shim();
        fault();
        FAIL("the write went through");
    }
}

static void fault_twice(void *unused)
{
    (void)unused;
    fault();
    fault();
}

static void send_the_signal(void *unused)
{
    (void)unused;
    raise(SIGSEGV);
}

static void expect_death(void (*body)(void *))
{
    EXPECT_OK(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}));
    int status = child_finish(child_start(body, NULL));
    EXPECT(WIFSIGNALED(status));
    EXPECT_EQ(WTERMSIG(status), SIGSEGV);
}

TEST_ALONE(with_no_handler_a_fault_still_kills)
{
    signal(SIGSEGV, SIG_DFL);
    provoke_the_shim();
    expect_death(fault_twice);
    expect_death(send_the_signal);
}

TEST_ALONE(a_one_shot_handler_fires_once)
{
    install(repair, (int)SA_RESETHAND);
    provoke_the_shim();
    expect_death(fault_twice);
    fault();
    EXPECT_EQ(repairs, 1);
}

static CUcontext context_of_case;
static CUfunction kernel;
static CUdeviceptr device_word;
static uint8_t *small_range;

static bool is_sanitized(void)
{
    return dlsym(RTLD_DEFAULT, "__sanitizer_set_report_path") != NULL;
}

static void prepare_launches(void)
{
    context_of_case = fixture_context();
    kernel = fixture_kernels()->fill_u32;
    device_word = fixture_device_memory(4);
    small_range = pages_map(page_size());
}

static void launch_and_wait(void)
{
    EXPECT_OK(kernel_launch(kernel, NULL, device_word, 1, 0, 0));
    EXPECT_OK(cu.CtxSynchronize());
}

static void leave_with_one(int number)
{
    (void)number;
    siglongjmp(escape, 1);
}

static void *provoke_repeatedly(void *stop)
{
    EXPECT_OK(cu.CtxSetCurrent(context_of_case));
    while (!word_load(stop)) {
        EXPECT_OK(cu.MemHostRegister(small_range, 64, CU_MEMHOSTREGISTER_DEVICEMAP));
        fixture_device_pointer(small_range);
        for (int i = 0; i < 50; i++)
            launch_and_wait();
        EXPECT_OK(cu.MemHostUnregister(small_range));
    }
    return NULL;
}

/* The shim's first range comes in the middle of this, and so does its handler. */
TEST_ALONE(the_handler_that_was_set_last_runs)
{
    static uint32_t stop;
    static volatile int wrong;
    prepare_launches();
    pthread_t launcher = thread_start(provoke_repeatedly, &stop);
    const uint64_t end = now_ns() + 300 * MILLISECOND;
    while (now_ns() < end) {
        signal(SIGSEGV, leave_with_one);
        signal(SIGSEGV, leave);
        switch (sigsetjmp(escape, 1)) {
        case 0:
            fault();
            break;
        case 1:
            wrong++;
            break;
        default:
            break;
        }
    }
    word_store(&stop, 1);
    pthread_join(launcher, NULL);
    EXPECT_EQ(wrong, 0);
}

TEST_ALONE(the_program_reads_back_what_it_set)
{
    const int flags = (int)(SA_SIGINFO | SA_RESETHAND | SA_ONSTACK | SA_NODEFER | SA_RESTART);
    struct sigaction seen;
    signal(SIGBUS, SIG_DFL);
    install(repair, (int)SA_RESETHAND | SA_ONSTACK);
    provoke_the_shim();
    EXPECT_OK(sigaction(SIGSEGV, NULL, &seen));
    EXPECT(seen.sa_sigaction == repair && sigismember(&seen.sa_mask, SIGUSR2));
    EXPECT_EQ(seen.sa_flags & flags, (int)(SA_SIGINFO | SA_RESETHAND | SA_ONSTACK));
    EXPECT(signal(SIGBUS, leave) == SIG_DFL);
    /* A sanitizer, which keeps its own table of handlers, does not intercept the older form. */
    EXPECT((is_sanitized() ? signal : sysv_signal)(SIGBUS, SIG_IGN) == leave);
    EXPECT_OK(sigaction(SIGBUS, NULL, &seen));
    EXPECT(seen.sa_handler == SIG_IGN && !(seen.sa_flags & SA_SIGINFO));
}

/* Python's subprocess does this before exec. */
TEST_ALONE(a_child_that_shares_memory_resets_only_its_own_handlers)
{
    install(repair, 0);
    provoke_the_shim();
    if (is_sanitized())
        test_skip("a sanitizer keeps its own table of handlers");
    pid_t child = vfork(); /* NOLINT(*vfork): the case is about it */
    if (!child)
        _exit(signal(SIGSEGV, SIG_DFL) == SIG_ERR); /* NOLINT(*Vfork) */
    EXPECT_OK(child_finish(child));
    fault();
    EXPECT_EQ(repairs, 1);
}

/* The guard has learnt that this thread takes faults, and its next launch meets one. */
static void launch_then_unmap(void)
{
    prepare_launches();
    fixture_register(small_range, 64, CU_MEMHOSTREGISTER_DEVICEMAP);
    fixture_device_pointer(small_range);
    launch_and_wait();
    launch_and_wait();
    pages_replace(small_range, page_size(), PROT_NONE);
}

static void launch_with_faults_blocked(int unused)
{
    sigset_t mask;
    (void)unused;
    launch_and_wait();
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    EXPECT(sigismember(&mask, SIGSEGV));
}

TEST_ALONE(a_thread_may_block_faults_between_launches)
{
    sigset_t all;
    sigfillset(&all);
    launch_then_unmap();
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    launch_with_faults_blocked(0);
}

TEST_ALONE(a_jump_may_block_faults_between_launches)
{
    sigset_t all, usual;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &usual);
    if (!sigsetjmp(escape, 1)) {
        sigprocmask(SIG_SETMASK, &usual, NULL);
        launch_then_unmap();
        siglongjmp(escape, 1);
    }
    launch_with_faults_blocked(0);
}

TEST_ALONE(a_handler_may_launch_with_faults_blocked)
{
    struct sigaction action = {.sa_handler = launch_with_faults_blocked};
    if (is_sanitized())
        test_skip("a sanitizer keeps its own table of handlers");
    sigfillset(&action.sa_mask);
    EXPECT_OK(sigaction(SIGUSR1, &action, NULL));
    launch_then_unmap();
    raise(SIGUSR1);
}

static void count_call(int number)
{
    (void)number;
    relays++;
}

TEST_ALONE(a_launch_asks_the_kernel_nothing_about_signals)
{
    struct sock_filter trap_both[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_rt_sigaction, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_rt_sigprocmask, 1, 0),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET, SECCOMP_RET_TRAP),
    };
    if (is_sanitized())
        test_skip("a sanitizer keeps its own table of handlers");
    prepare_launches();
    EXPECT_OK(cu.MemHostRegister(small_range, 64, CU_MEMHOSTREGISTER_DEVICEMAP));
    fixture_device_pointer(small_range);
    signal(SIGSYS, count_call);
    for (int i = 0; i < 3; i++)
        launch_and_wait();
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
              &(struct sock_fprog){COUNT_OF(trap_both), trap_both}))
        test_skip("there are no system call filters");
    for (int i = 0; i < 20; i++)
        launch_and_wait();
    EXPECT_EQ(relays, 0);
}
