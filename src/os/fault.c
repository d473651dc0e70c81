#include "os/fault.h"

#include "os/fault_chain.h"
#include "os/symbols.h"

#include <errno.h>
#include <setjmp.h>
#include <stdatomic.h>
#include <ucontext.h>

struct trial {
    sigjmp_buf escape;
    struct fault *fault;
};

static THREAD_LOCAL struct trial *trial;
static THREAD_LOCAL fault_remedy_fn *volatile thread_remedy;
static fault_hole_fn *_Atomic hole_remedy;

/* The kernel kills a thread that faults with the signal blocked, whatever handler there is. */
static THREAD_LOCAL volatile bool known_unblocked;
static atomic_bool masks_are_hidden, in_front;

static bool on_fault(int number, const siginfo_t *info, void *context)
{
    /* The program's handler may run next, with the signal blocked, and never return. */
    known_unblocked = false;
    if (!info || info->si_code <= 0)
        return false;

    int saved = errno;
    fault_hole_fn *fill = number == SIGSEGV && info->si_code == SEGV_MAPERR ? hole_remedy : NULL;
    bool remedied = (thread_remedy && thread_remedy()) || (fill && fill((uintptr_t)info->si_addr));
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
    bool led = fault_chain_lead(on_fault);

    in_front = led;
    return led;
}

void fault_set_remedy(fault_remedy_fn *remedy)
{
    thread_remedy = remedy;
}

void fault_set_hole_remedy(fault_hole_fn *remedy)
{
    hole_remedy = remedy;
}

EARLY void fault_mask_changed(void)
{
    known_unblocked = false;
}

EARLY void fault_mask_is_hidden(void)
{
    masks_are_hidden = true;
}

/* Not by sigismember, which a sanitizer may intercept before it is ready. */
EARLY static bool has_faults(const sigset_t *mask)
{
    return mask->__val[0] & (1UL << (SIGSEGV - 1) | 1UL << (SIGBUS - 1));
}

EARLY void fault_note_handler_mask(const sigset_t *mask)
{
    if (has_faults(mask))
        fault_mask_is_hidden();
}

void fault_scope_open(struct fault_scope *scope)
{
    sigset_t faults;

    scope->restore = false;
    if (known_unblocked && !masks_are_hidden)
        return;
    if (!in_front)
        fault_handler_ensure();
    sigemptyset(&faults);
    sigaddset(&faults, SIGSEGV);
    sigaddset(&faults, SIGBUS);
    scope->restore =
        !pthread_sigmask(SIG_UNBLOCK, &faults, &scope->mask) && has_faults(&scope->mask);
    known_unblocked = true;
}

void fault_scope_close(const struct fault_scope *scope)
{
    if (!scope->restore)
        return;
    known_unblocked = false;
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
