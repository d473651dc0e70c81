#include "os/fault.h"

#include "os/fault_chain.h"

#include <errno.h>
#include <setjmp.h>
#include <stdatomic.h>
#include <ucontext.h>

/* Another thread may replace the handler at any time, so an early look must be recent. */
enum {
    LOOK_LASTS_NS = 250000
};

struct trial {
    sigjmp_buf escape;
    struct fault *fault;
};

static THREAD_LOCAL struct trial *trial;
static THREAD_LOCAL fault_remedy_fn *volatile thread_remedy;
static THREAD_LOCAL uint64_t ready_until;

static bool on_fault(int number, const siginfo_t *info, void *context)
{
    int saved = errno;
    bool remedied = thread_remedy && thread_remedy();

    errno = saved;
    if (remedied || !trial)
        return remedied;
    trial->fault->address = (uintptr_t)info->si_addr;
    trial->fault->unmapped = info->si_code == (number == SIGBUS ? BUS_ADRERR : SEGV_MAPERR);
    pthread_sigmask(SIG_SETMASK, &((ucontext_t *)context)->uc_sigmask, NULL);
    siglongjmp(trial->escape, 1);
}

bool fault_handler_ensure(void)
{
    return fault_chain_lead(on_fault);
}

void fault_set_remedy(fault_remedy_fn *remedy)
{
    thread_remedy = remedy;
}

static bool blocks_faults(sigset_t *mask)
{
    return !pthread_sigmask(SIG_BLOCK, NULL, mask) &&
           (sigismember(mask, SIGSEGV) || sigismember(mask, SIGBUS));
}

void fault_scope_anticipate(void)
{
    uint64_t until = nanoseconds() + LOOK_LASTS_NS;
    sigset_t mask;

    ready_until = fault_handler_ensure() && !blocks_faults(&mask) ? until : 0;
}

void fault_scope_unanticipate(void)
{
    ready_until = 0;
}

void fault_scope_open(struct fault_scope *scope)
{
    sigset_t faults;

    scope->restore = false;
    if (ready_until && nanoseconds() < ready_until)
        return;
    fault_handler_ensure();
    scope->restore = blocks_faults(&scope->mask);
    if (!scope->restore)
        return;
    sigemptyset(&faults);
    sigaddset(&faults, SIGSEGV);
    sigaddset(&faults, SIGBUS);
    pthread_sigmask(SIG_UNBLOCK, &faults, NULL);
}

void fault_scope_close(const struct fault_scope *scope)
{
    if (scope->restore)
        pthread_sigmask(SIG_SETMASK, &scope->mask, NULL);
}

bool fault_try(void (*access)(void *), void *data, struct fault *fault)
{
    struct trial here;

    here.fault = fault;
    if (sigsetjmp(here.escape, 0)) {
        trial = NULL;
        return false;
    }
    trial = &here;
    atomic_signal_fence(memory_order_seq_cst);
    access(data);
    atomic_signal_fence(memory_order_seq_cst);
    trial = NULL;
    return true;
}
