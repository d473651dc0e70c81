/* The program's own SIGSEGV handling gets each of the program's faults, and none of the shim's. */
#include "work.h"
#include "writer.h"

#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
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

/* The shim has to go in front again, although the handler there calls the shim's own. */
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
