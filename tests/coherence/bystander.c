#include "bystander.h"

#include "process.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

/* The pages hold counters, then a buffer for system calls, then a stack. */
#define COUNTERS (64 * KIB)
#define BUFFER (64 * KIB)
#define STACK (BYSTANDER_PAGES - COUNTERS - BUFFER)
#define SPACING 508
#define PIPEFUL 4096

struct bystander {
    enum habit habit;
    uint8_t *pages;
    pthread_t thread;
    bool running;
    int files[2];
    uint32_t count, noticed;
    int error, line;
    uint32_t rounds, stop; /* shared */
};

static __thread struct bystander *self;
static const struct timespec moment = {.tv_nsec = MILLISECOND / 2};

static void notice(bool fine, int line)
{
    if (fine || self->noticed++)
        return;
    self->error = errno;
    self->line = line;
}

#define NOTICE_UNLESS(fine) notice(fine, __LINE__)

static void step_counters(uint8_t *words, size_t size, uint32_t count)
{
    for (size_t at = 0; at + sizeof count <= size; at += SPACING) {
        NOTICE_UNLESS(word_load(words + at) == count);
        word_store(words + at, count + 1);
    }
}

static void work(void)
{
    step_counters(self->pages, COUNTERS, self->count++);
}

static void work_on_the_stack(void)
{
    _Alignas(uint32_t) uint8_t words[8 * KIB] = {0};

    for (uint32_t count = 0; count < 8000; count++)
        step_counters(words, sizeof words, count);
}

static void work_a_while(void)
{
    for (int i = 0; i < 100; i++)
        work();
}

static void wait_in_ppoll(void)
{
    sigset_t none;

    sigemptyset(&none);
    NOTICE_UNLESS(ppoll(NULL, 0, &moment, &none) == 0);
}

static void wait_for_signals(void)
{
    sigset_t signals;

    sigfillset(&signals);
    sigdelset(&signals, SIGALRM); /* the harness's deadline */
    sigdelset(&signals, SIGCHLD); /* a case's own children */
    NOTICE_UNLESS(sigtimedwait(&signals, NULL, &moment) < 0 && errno == EAGAIN);
}

static void wait_in_epoll(void)
{
    NOTICE_UNLESS(epoll_wait(self->files[0], (void *)(self->pages + COUNTERS), 1, 1) == 0);
}

static stack_t stack_in_pages(void)
{
    return (stack_t){.ss_sp = self->pages + COUNTERS + BUFFER, .ss_size = STACK};
}

static void run_a_coroutine(void)
{
    coroutine_run(work_on_the_stack, stack_in_pages().ss_sp, STACK);
}

static void work_in_handler(int number)
{
    (void)number;
    work_on_the_stack();
}

static void run_a_handler(void)
{
    stack_t stack = stack_in_pages(), earlier;

    sigaltstack(&stack, &earlier);
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = work_in_handler, .sa_flags = SA_ONSTACK},
              NULL);
    raise(SIGUSR2);
    sigaltstack(&earlier, NULL);
}

static void read_a_pipe(void)
{
    uint8_t sent[PIPEFUL], *buffer = self->pages + COUNTERS;

    for (int i = 0; i < 50; i++) {
        memset(sent, i, sizeof sent);
        NOTICE_UNLESS(write(self->files[1], sent, sizeof sent) == sizeof sent &&
                      read(self->files[0], buffer, sizeof sent) == sizeof sent &&
                      write(self->files[1], buffer, sizeof sent) == sizeof sent &&
                      read(self->files[0], sent, sizeof sent) == sizeof sent && sent[0] == i &&
                      sent[PIPEFUL - 1] == i);
    }
}

static void sleep_on_a_futex(void)
{
    NOTICE_UNLESS(syscall(SYS_futex, self->pages + COUNTERS, FUTEX_WAIT_PRIVATE, 0, &moment) < 0 &&
                  errno == ETIMEDOUT);
}

static void *work_once(void *bystander)
{
    self = bystander;
    work();
    return NULL;
}

static void start_a_thread(void)
{
    pthread_join(thread_start(work_once, self), NULL);
}

static void die_of_foreign_fault(int number)
{
    _exit(128 + number);
}

static void set_a_fault_handler(void)
{
    struct sigaction earlier;

    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = die_of_foreign_fault}, &earlier);
    work_a_while();
    sigaction(SIGSEGV, &earlier, NULL);
}

/* The file's halves are filled with 1 and with 2. */
static void read_a_disk(void)
{
    uint8_t *buffer = self->pages + COUNTERS;

    for (uint8_t half = 0; half < 2; half++)
        NOTICE_UNLESS(pread(self->files[0], buffer, BUFFER, (off_t)(half * BUFFER)) == BUFFER &&
                      buffer[0] == half + 1 && !memcmp(buffer, buffer + 64, BUFFER - 64));
}

static void (*const habits[])(void) = {
    [BLOCKS_SIGNALS] = work_a_while,
    [UNBLOCKS_IN_PPOLL] = wait_in_ppoll,
    [WAITS_FOR_SIGNALS] = wait_for_signals,
    [WAITS_IN_EPOLL] = wait_in_epoll,
    [RUNS_ON_A_COROUTINE] = run_a_coroutine,
    [RUNS_ON_A_SIGNAL_STACK] = run_a_handler,
    [READS_A_PIPE] = read_a_pipe,
    [SLEEPS_ON_A_FUTEX] = sleep_on_a_futex,
    [STARTS_THREADS] = start_a_thread,
    [SETS_A_FAULT_HANDLER] = set_a_fault_handler,
    [READS_A_DISK_DIRECTLY] = read_a_disk,
};

static void *stand_by(void *bystander)
{
    self = bystander;
    block_all_signals(self->habit <= WAITS_FOR_SIGNALS);
    while (!word_load(&self->stop)) {
        habits[self->habit]();
        work();
        word_store(&self->rounds, self->rounds + 1);
        if (self->rounds % 4 == 0)
            sleep_ns(MILLISECOND / 4);
    }
    work();
    return NULL;
}

static void stop(struct bystander *bystander)
{
    word_store(&bystander->stop, true);
    if (bystander->running)
        pthread_join(bystander->thread, NULL);
    bystander->running = false;
}

static void release(void *argument)
{
    struct bystander *bystander = argument;

    stop(bystander);
    for (size_t i = 0; i < COUNT_OF(bystander->files); i++)
        if (bystander->files[i] >= 0)
            close(bystander->files[i]);
    free(bystander);
}

static void open_files(struct bystander *bystander)
{
    int *files = bystander->files;

    if (bystander->habit == READS_A_PIPE)
        EXPECT_OK(pipe2(files, O_NONBLOCK));
    if (bystander->habit == WAITS_IN_EPOLL)
        files[0] = epoll_create1(0);
    if (bystander->habit != READS_A_DISK_DIRECTLY)
        return;
    files[0] = dup(disk_file(2 * BUFFER));
    for (int half = 0; half < 2; half++)
        EXPECT_EQ(pwrite(files[0], memset(pages_map(BUFFER), half + 1, BUFFER), BUFFER,
                         (off_t)(half * BUFFER)),
                  BUFFER);
    EXPECT_OK(fsync(files[0]));
    if (fcntl(files[0], F_SETFL, O_DIRECT))
        test_skip("this file system has no O_DIRECT");
}

struct bystander *bystander_start(enum habit habit, uint8_t *pages)
{
    struct bystander *bystander = malloc(sizeof *bystander);

    if (!bystander)
        abort();
    *bystander = (struct bystander){.habit = habit, .pages = pages, .files = {-1, -1}};
    test_defer(release, bystander);
    memset(pages, 0, BYSTANDER_PAGES);
    open_files(bystander);
    bystander->running = true;
    bystander->thread = thread_start(stand_by, bystander);
    bystander_await_round(bystander);
    return bystander;
}

void bystander_await_round(struct bystander *bystander)
{
    for (uint32_t first = word_load(&bystander->rounds); word_load(&bystander->rounds) < first + 2;)
        sleep_ns(MILLISECOND / 20);
}

void bystander_finish(struct bystander *bystander)
{
    stop(bystander);
    if (bystander->noticed)
        FAIL("habit %d noticed the swap %u times, first at line %d, errno %d", bystander->habit,
             bystander->noticed, bystander->line, bystander->error);
}
