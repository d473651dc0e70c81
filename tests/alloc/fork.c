/* A child has a private copy of each block before any code runs in it. */
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <ucontext.h>
#include <unistd.h>

#include "first_handlers.h"
#include "heap.h"

static void use_in_child(uint8_t *large, uint8_t *tiny)
{
    EXPECT_PATTERN(large, LISTED, 1);
    EXPECT_PATTERN(tiny, TINY, 2);
    EXPECT(!heap.born_pinned(large, 1));
    EXPECT_GE(heap.usable_size(large), LISTED);
    pattern_fill(large, LISTED, 4);
    pattern_fill(tiny, TINY, 5);

    pid_t grandchild = fork();
    if (grandchild == 0) {
        EXPECT_PATTERN(tiny, TINY, 5);
        heap.free(tiny);
        _exit(0);
    }
    expect_child_succeeded(grandchild);

    large = heap.realloc(large, HIGH);
    EXPECT_PATTERN(large, HIGH, 4);
    heap.free(large);
    heap.free(tiny);
    heap.free(ordinary_malloc(LOW, 6));
}

TEST(fork_gives_a_private_copy)
{
    fixture_context();
    uint8_t *large = pinned_malloc(LISTED, 1), *tiny = pinned_malloc(TINY, 2);
    heap.free(pinned_malloc(LOW, 0)); /* a spare, which the child must not reuse */
    int parent_wrote[2];
    char byte = 0;
    EXPECT_OK(pipe(parent_wrote));

    pid_t child = fork();
    if (child == 0) {
        EXPECT_EQ(read(parent_wrote[0], &byte, 1), 1);
        use_in_child(large, tiny);
        _exit(0);
    }
    pattern_fill(large, LISTED, 3);
    EXPECT_EQ(write(parent_wrote[1], &byte, 1), 1);
    expect_child_succeeded(child);
    close(parent_wrote[0]);
    close(parent_wrote[1]);

    EXPECT_PATTERN(large, LISTED, 3);
    EXPECT_PATTERN(tiny, TINY, 2);
    expect_same_address(large, LISTED);
    heap.free(large);
    heap.free(tiny);
}

static uint8_t *block;

/* Afterwards the parent's block is as it was, and still the GPU's. */
static void fork_and_run(void (*in_child)(void), uint32_t seed)
{
    pid_t child = fork();
    if (child == 0) {
        in_child();
        _exit(0);
    }
    expect_child_succeeded(child);
    EXPECT_PATTERN(block, LOW, seed);
    expect_same_address(block, LOW);
}

static void write_before_the_fork(void)
{
    pattern_fill(block, LOW, 2);
}

static void overwrite(void)
{
    EXPECT_PATTERN(block, LOW, 2);
    pattern_fill(block, LOW, 3);
}

static void expect_overwritten(void)
{
    EXPECT_PATTERN(block, LOW, 3);
}

TEST_ALONE(fork_lets_an_earlier_handler_write_a_block)
{
    fixture_context();
    block = pinned_malloc(LOW, 1);
    first_handlers_set((struct fork_handlers){write_before_the_fork, overwrite});
    fork_and_run(expect_overwritten, 2);
}

/* A system call raises no fault that could mend a hole. */
static void overwrite_by_system_call(void)
{
    int ends[2];
    EXPECT_OK(pipe(ends));
    EXPECT_EQ(write(ends[1], "child", 6), 6);
    EXPECT_EQ(read(ends[0], block, 6), 6);
}

static void expect_childs_word(void)
{
    EXPECT_BYTES(block, "child", 6);
}

TEST_ALONE(fork_lets_an_earlier_handler_read_into_a_block)
{
    fixture_context();
    block = pinned_malloc(LOW, 1);
    first_handlers_set((struct fork_handlers){.child = overwrite_by_system_call});
    fork_and_run(expect_childs_word, 1);
}

static void free_and_allocate(void)
{
    heap.free(block);
    block = ordinary_malloc(LOW, 3);
}

TEST_ALONE(fork_lets_an_earlier_handler_free_and_allocate)
{
    fixture_context();
    block = pinned_malloc(LOW, 1);
    heap.free(pinned_malloc(LOW, 0));
    first_handlers_set((struct fork_handlers){.child = free_and_allocate});
    fork_and_run(expect_overwritten, 1);
}

/* RDMA libraries give this advice when they let go of a buffer. */
TEST_ALONE(fork_copies_a_block_that_was_advised_to_be_inherited)
{
    fixture_context();
    block = pinned_malloc(LOW, 2);
    EXPECT_OK(madvise(block, LOW, MADV_DOFORK));
    first_handlers_set((struct fork_handlers){.child = overwrite});
    fork_and_run(expect_overwritten, 2);
}

static void expect_guard_page(void)
{
    int ends[2];
    EXPECT_OK(pipe(ends));
    EXPECT_EQ(write(ends[1], block + page_size(), 1), -1);
    EXPECT_OK(mprotect(block, LOW, PROT_READ | PROT_WRITE));
    EXPECT_PATTERN(block, LOW, 1);
}

TEST_ALONE(fork_keeps_a_guard_page)
{
    fixture_context();
    block = pinned_malloc(LOW, 1);
    EXPECT_OK(mprotect(block + page_size(), page_size(), PROT_NONE));
    pid_t child = fork();
    if (child == 0) {
        expect_guard_page();
        _exit(0);
    }
    expect_child_succeeded(child);
}

static void free_the_unreadable(void)
{
    int ends[2];
    unsigned char resident;
    EXPECT_OK(pipe(ends));
    EXPECT_EQ(write(ends[1], block, 1), -1);
    EXPECT_OK(mincore(block, 1, &resident));
    heap.free(block);
}

TEST_ALONE(fork_without_memory_for_a_copy_shares_nothing)
{
    struct rlimit usual, tight;
    char pages[32] = "";
    require_interposition();
    fixture_context();
    block = pinned_malloc(LARGE, 1);
    int statm = open("/proc/self/statm", O_RDONLY);
    EXPECT_GE(read(statm, pages, sizeof pages - 1), 1);
    close(statm);
    EXPECT_OK(getrlimit(RLIMIT_AS, &usual));
    tight = (struct rlimit){strtoul(pages, NULL, 10) * page_size() + LARGE / 2, usual.rlim_max};

    EXPECT_OK(setrlimit(RLIMIT_AS, &tight));
    pid_t child = fork();
    EXPECT_OK(setrlimit(RLIMIT_AS, &usual));
    if (child == 0) {
        free_the_unreadable();
        _exit(0);
    }
    expect_child_succeeded(child);
    EXPECT_PATTERN(block, LARGE, 1);
}

/* It is never joined: that waits on a shared futex, which a Nano's pinned memory refuses. */
static void *wait_for_good(void *unused)
{
    while (pause() != 0)
        continue;
    return unused;
}

static void expect_whole(void)
{
    EXPECT_PATTERN(block, LOW, 1);
}

/* In a child, libc goes through the other threads' records, at the top of their stacks. */
TEST_ALONE(fork_survives_a_threads_stack_in_a_block)
{
    pthread_attr_t attributes;
    pthread_t thread;
    fixture_context();
    block = pinned_malloc(LOW, 1);
    pthread_attr_init(&attributes);
    EXPECT_OK(pthread_attr_setstack(&attributes, pinned_malloc(LISTED, 0), LISTED));
    EXPECT_OK(pthread_create(&thread, &attributes, wait_for_good, NULL));
    pthread_attr_destroy(&attributes);
    fork_and_run(expect_whole, 1);
}

static void fork_from_here(void)
{
    fork_and_run(expect_whole, 1);
}

TEST_ALONE(fork_works_on_a_coroutines_stack_in_a_block)
{
    static ucontext_t caller, coroutine;
    require_interposition();
    fixture_context();
    block = pinned_malloc(LOW, 1);
    EXPECT_OK(getcontext(&coroutine));
    coroutine.uc_stack = (stack_t){.ss_sp = pinned_malloc(HIGH, 0), .ss_size = HIGH};
    coroutine.uc_link = &caller;
    makecontext(&coroutine, fork_from_here, 0);
    EXPECT_OK(swapcontext(&caller, &coroutine));
}

static atomic_bool allocating;

static void *allocate_again_and_again(void *unused)
{
    while (allocating)
        heap.free(heap.malloc(TINY));
    return unused;
}

static int stop_at_once(struct dl_phdr_info *library, size_t size, void *unused)
{
    (void)library, (void)size, (void)unused;
    return 1;
}

/* Each allocation looks at its callers under the loader's lock, which a child would inherit. */
TEST_ALONE(fork_beside_allocations_leaves_no_lock_held)
{
    pthread_t thread;
    fixture_context();
    block = pinned_malloc(LOW, 1);
    allocating = true;
    EXPECT_OK(pthread_create(&thread, NULL, allocate_again_and_again, NULL));
    for (int i = 0; i < 50; i++) {
        pid_t child = fork();
        if (child == 0) {
            test_deadline(10);
            EXPECT_EQ(dl_iterate_phdr(stop_at_once, NULL), 1);
            expect_whole();
            heap.free(block);
            _exit(0);
        }
        expect_child_succeeded(child);
    }
    allocating = false;
    EXPECT_OK(pthread_join(thread, NULL));
}
