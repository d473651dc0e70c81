#include "os/fault.h"
#include "os/pages.h"
#include "os/swap.h"
#include "unit.h"

#include <pthread.h>
#include <setjmp.h>
#include <sys/mman.h>

#define READ_WRITE (PROT_READ | PROT_WRITE)

static void read_byte(void *address)
{
    (void)*(volatile char *)address;
}

static bool try_reading(uintptr_t address, struct fault *fault)
{
    struct fault_scope scope;

    fault_scope_open(&scope);
    bool read = fault_try(read_byte, (void *)address, fault);
    fault_scope_close(&scope);
    return read;
}

START_TEST(a_guarded_access_survives_even_with_faults_blocked)
{
    uintptr_t page = pages_map(page_size(), PROT_NONE);
    struct fault fault;
    sigset_t mask;

    sigemptyset(&mask);
    sigaddset(&mask, SIGSEGV);
    pthread_sigmask(SIG_BLOCK, &mask, NULL);
    ck_assert(!try_reading(page + 5, &fault) && fault.address == page + 5 && !fault.unmapped);
    ck_assert(try_reading((uintptr_t)&mask, &fault));
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    ck_assert(sigismember(&mask, SIGSEGV));
}
END_TEST

static struct sigaction displaced;
static sigjmp_buf escape;
static volatile int outer_calls;

static void inner_handler(int number)
{
    siglongjmp(escape, number);
}

static void outer_handler(int number, siginfo_t *info, void *context)
{
    outer_calls++;
    displaced.sa_sigaction(number, info, context);
}

START_TEST(handlers_that_chain_back_to_ours_each_run_once)
{
    uintptr_t page = pages_map(page_size(), PROT_NONE);

    signal(SIGSEGV, inner_handler);
    ck_assert(fault_handler_ensure());
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = outer_handler, .sa_flags = SA_SIGINFO},
              &displaced);
    ck_assert(fault_handler_ensure());
    if (!sigsetjmp(escape, 1))
        read_byte((void *)page);
    ck_assert_int_eq(outer_calls, 1);
}
END_TEST

START_TEST(a_swap_keeps_the_bytes_and_the_protection)
{
    size_t size = 5 << 20;
    uintptr_t target = pages_map(size, READ_WRITE);
    uintptr_t fresh = pages_map(size, READ_WRITE);
    struct fault fault;

    for (size_t at = 0; at < size; at += 1024)
        *(size_t *)(target + at) = ~at;
    ck_assert_uint_eq(swap_pages(&(struct swap){target, fresh, fresh, size, PROT_NONE}), size);
    ck_assert(!try_reading(target + size - 1, &fault));
    mprotect((void *)target, size, PROT_READ);
    for (size_t at = 0; at < size; at += 1024)
        if (*(size_t *)(target + at) != ~at)
            ck_abort_msg("wrong at %zu", at);
}
END_TEST

void add_swap_tests(TCase *tests)
{
    tcase_add_test(tests, a_guarded_access_survives_even_with_faults_blocked);
    tcase_add_test(tests, handlers_that_chain_back_to_ours_each_run_once);
    tcase_add_test(tests, a_swap_keeps_the_bytes_and_the_protection);
}
