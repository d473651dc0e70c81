/* Whatever other threads are doing, the range is aliased and they notice nothing. */
#include "bystander.h"
#include "pairs.h"

#include <poll.h>
#include <sched.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    PAIRS = 8
};

static void check_habit(enum habit habit)
{
    uint8_t *pages = pages_map(BYSTANDER_PAGES);
    struct bystander *bystander = bystander_start(habit, pages);

    for (int pair = 0; pair < PAIRS; pair++) {
        alias_range(pages, BYSTANDER_PAGES);
        bystander_await_round(bystander);
        unalias_range(pages, BYSTANDER_PAGES);
    }
    bystander_finish(bystander);
}

#define HABIT_TEST(name, habit) \
    TEST(a_thread_that_##name)  \
    {                           \
        check_habit(habit);     \
    }
HABIT_TEST(blocks_every_signal, BLOCKS_SIGNALS)
HABIT_TEST(unblocks_signals_only_in_ppoll, UNBLOCKS_IN_PPOLL)
HABIT_TEST(waits_for_any_signal, WAITS_FOR_SIGNALS)
HABIT_TEST(waits_in_epoll, WAITS_IN_EPOLL)
HABIT_TEST(runs_on_a_coroutine_stack_in_the_range, RUNS_ON_A_COROUTINE)
HABIT_TEST(runs_on_a_signal_stack_in_the_range, RUNS_ON_A_SIGNAL_STACK)
HABIT_TEST(reads_a_pipe_into_the_range, READS_A_PIPE)
HABIT_TEST(sleeps_on_a_futex_in_the_range, SLEEPS_ON_A_FUTEX)
HABIT_TEST(starts_other_threads, STARTS_THREADS)
HABIT_TEST(sets_its_own_fault_handler, SETS_A_FAULT_HANDLER)
HABIT_TEST(reads_a_disk_directly_into_the_range, READS_A_DISK_DIRECTLY)

TEST(a_range_of_many_pauses)
{
    const size_t size = 40 * MIB;
    uint8_t *pages = pages_map(size);
    struct bystander *first = bystander_start(BLOCKS_SIGNALS, pages);
    struct bystander *last = bystander_start(READS_A_PIPE, pages + size - BYSTANDER_PAGES);

    pattern_fill(pages + 31 * MIB, 2 * MIB, 1);
    alias_range(pages, size);
    EXPECT(is_aliased(pages) && is_aliased(pages + size - 1));
    unalias_range(pages, size);
    bystander_finish(first);
    bystander_finish(last);
    EXPECT_PATTERN(pages + 31 * MIB, 2 * MIB, 1);
}

static uint8_t *arena;

static void register_own_stack(void)
{
    uint8_t frame[4 * KIB];

    pattern_fill(frame, sizeof frame, 2);
    CUresult registered = cu.MemHostRegister(arena, 2 * MIB, CU_MEMHOSTREGISTER_DEVICEMAP);
    bool aliased = is_aliased(frame);
    EXPECT_OK(registered | cu.MemHostUnregister(arena));
    EXPECT(aliased && !is_aliased(frame));
    EXPECT_PATTERN(frame, sizeof frame, 2);
}

TEST(the_caller_runs_on_a_coroutine_stack_in_the_range)
{
    arena = pages_map(2 * MIB);
    alias_pair(arena, 2 * MIB);
    coroutine_run(register_own_stack, arena + MIB / 2, MIB);
}

static void *wait_twice(void *barrier)
{
    pthread_barrier_wait(barrier);
    pthread_barrier_wait(barrier);
    return NULL;
}

TEST(only_the_part_of_a_range_that_is_a_threads_stack_stays)
{
    const size_t size = 24 * MIB, stack = 4 * MIB;
    uint8_t *pages = pages_map(size);
    pthread_barrier_t barrier;
    pthread_attr_t attributes;
    pthread_t thread;

    require_ptrace();
    fixture_context();
    pthread_barrier_init(&barrier, NULL, 2);
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, pages + size - stack, stack);
    EXPECT_OK(pthread_create(&thread, &attributes, wait_twice, &barrier));
    pthread_attr_destroy(&attributes);
    pthread_barrier_wait(&barrier);
    fixture_register(pages, size, CU_MEMHOSTREGISTER_DEVICEMAP);
    bool as_expected = is_aliased(pages) && !is_aliased(pages + size - stack);
    pthread_barrier_wait(&barrier);
    pthread_join(thread, NULL);
    EXPECT(as_expected);
}

static int gate[2];

/* Until its child ends, nothing but SIGKILL reaches this thread. */
static long wait_for_a_vfork_child(void)
{
    struct pollfd opening = {gate[0], POLLIN, 0};
    long child = syscall(SYS_clone, CLONE_VFORK, 0, 0, 0, 0);

    if (!child) {
        syscall(SYS_ppoll, &opening, 1, &(struct timespec){.tv_sec = 60}, NULL, 0);
        syscall(SYS_exit, 0);
    }
    return waitpid((pid_t)child, NULL, __WCLONE) == child;
}

TEST_ALONE(a_thread_that_will_not_stop_is_not_waited_for_without_end)
{
    uint8_t *earlier = pages_map(RANGE), *later = pages_map(RANGE);

    pattern_fill(earlier, RANGE, 3);
    alias_range(earlier, RANGE);
    EXPECT_OK(pipe(gate));
    struct caller *stuck = caller_start(wait_for_a_vfork_child);
    log_capture_begin();
    CUresult results = cu.MemHostRegister(later, RANGE, CU_MEMHOSTREGISTER_DEVICEMAP);
    results |= cu.MemHostUnregister(earlier);
    const char *log = log_capture_end();
    bool left_alone = !is_aliased(later) && is_aliased(earlier);
    EXPECT_EQ(write(gate[1], "", 1), 1);

    EXPECT_OK(results);
    EXPECT(left_alone);
    EXPECT_TEXT(log, "cannot be aliased: a thread is in a system call that does not end");
    caller_finish(stuck, NULL);
    EXPECT_EQ(stuck->result, true);
    EXPECT_OK(cu.MemHostUnregister(later));
    EXPECT(!is_aliased(earlier));
    EXPECT_PATTERN(earlier, RANGE, 3);
}
