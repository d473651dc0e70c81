#include "os/fault.h"
#include "os/pages.h"
#include "unit.h"

#include <pthread.h>
#include <setjmp.h>
#include <sys/mman.h>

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

void add_fault_tests(TCase *tests)
{
    tcase_add_test(tests, a_guarded_access_survives_even_with_faults_blocked);
    tcase_add_test(tests, handlers_that_chain_back_to_ours_each_run_once);
}
