#include "os/fault.h"

#include "util/lock.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <setjmp.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

/*
 * A program that replaces our handler often chains back to it. If we then went in front again
 * with the same function, the two would call each other for ever. So each handler that we
 * displace gets an entry point of its own, which passes faults to that handler and no other.
 */
#define ENTRIES(X) \
    X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15)
enum {
    ENTRY_COUNT = 16,
    /* Another thread may replace the handler at any time, so an early look must be recent. */
    LOOK_LASTS_NS = 250000
};

typedef void handler_fn(int, siginfo_t *, void *);

static struct chain {
    struct sigaction displaced[ENTRY_COUNT];
    bool spent[ENTRY_COUNT]; /* SA_RESETHAND has fired */
    unsigned count;
} chains[2];

struct trial {
    sigjmp_buf escape;
    struct fault *fault;
};

static pthread_mutex_t install_lock = PTHREAD_MUTEX_INITIALIZER;
static uint32_t swaps; /* odd while writers are held */
static unsigned unblockings, reblockings;
static THREAD_LOCAL uint32_t swaps_seen;
static THREAD_LOCAL struct trial *trial;
static THREAD_LOCAL uint64_t ready_until;

/*
 * A fault may be delivered long after the swap that caused it, so its address proves nothing.
 * Each thread simply retries once after any swap: a real fault then comes straight back.
 */
static bool should_retry(void)
{
    int saved = errno;
    uint32_t now;

    while ((now = LOAD(swaps)) & 1)
        syscall(SYS_futex, &swaps, FUTEX_WAIT_PRIVATE, now, NULL, NULL, 0);
    errno = saved;
    if (now == swaps_seen)
        return false;
    swaps_seen = now;
    return true;
}

static void pass_on(struct chain *chain, unsigned entry, int number, siginfo_t *info, void *context)
{
    const struct sigaction *action = &chain->displaced[entry];
    bool sent = info && info->si_code <= 0;
    bool spent = (action->sa_flags & SA_RESETHAND) &&
                 __atomic_exchange_n(&chain->spent[entry], true, __ATOMIC_ACQ_REL);

    if (action->sa_handler == SIG_IGN && sent)
        return;
    if (spent || action->sa_handler == SIG_DFL || action->sa_handler == SIG_IGN) {
        /* A real fault repeats on return, and the core dump shows where. */
        sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
        if (sent)
            raise(number);
        return;
    }

    sigset_t mask = action->sa_mask;
    if (!(action->sa_flags & SA_NODEFER))
        sigaddset(&mask, number);
    pthread_sigmask(SIG_BLOCK, &mask, NULL);
    if (action->sa_flags & SA_SIGINFO)
        action->sa_sigaction(number, info, context);
    else
        action->sa_handler(number);
}

static void handle(unsigned entry, int number, siginfo_t *info, void *context)
{
    struct chain *chain = &chains[number == SIGBUS];
    struct sigaction front;

    /* Called by a handler in front of ours, perhaps with no `info`, the fault is not ours. */
    sigaction(number, NULL, &front);
    bool is_fault = (front.sa_flags & SA_SIGINFO) && info && info->si_code > 0;

    if (is_fault && number == SIGSEGV && info->si_code == SEGV_ACCERR && should_retry())
        return;
    if (is_fault && trial) {
        trial->fault->address = (uintptr_t)info->si_addr;
        trial->fault->unmapped = info->si_code == (number == SIGBUS ? BUS_ADRERR : SEGV_MAPERR);
        pthread_sigmask(SIG_SETMASK, &((ucontext_t *)context)->uc_sigmask, NULL);
        siglongjmp(trial->escape, 1);
    }
    pass_on(chain, entry, number, info, context);
}

#define DEFINE_ENTRY(n)                                               \
    static void entry_##n(int number, siginfo_t *info, void *context) \
    {                                                                 \
        handle(n, number, info, context);                             \
    }
ENTRIES(DEFINE_ENTRY)

static handler_fn *entry_point(unsigned entry)
{
#define RETURN_ENTRY(n) \
    if (entry == (n))   \
        return entry_##n;
    ENTRIES(RETURN_ENTRY)
    return NULL;
}

static bool is_in_front(int number, struct sigaction *front)
{
    if (sigaction(number, NULL, front))
        return false;
    for (unsigned entry = 0; entry < ENTRY_COUNT; entry++)
        if (front->sa_sigaction == entry_point(entry))
            return front->sa_flags & SA_SIGINFO;
    return false;
}

static unsigned entry_for(struct chain *chain, const struct sigaction *front)
{
    unsigned entry = 0;

    /* signal() hands our handler back without SA_SIGINFO: that entry is still right. */
    for (; entry < chain->count; entry++)
        if (front->sa_sigaction == entry_point(entry))
            return entry;
    for (entry = 0; entry < chain->count; entry++)
        if (chain->displaced[entry].sa_handler == front->sa_handler)
            break;
    if (entry == ENTRY_COUNT)
        entry--;
    else if (entry == chain->count)
        chain->count++;
    chain->displaced[entry] = *front;
    STORE(chain->spent[entry], false);
    return entry;
}

static bool install(int number)
{
    struct sigaction front = {.sa_flags = -1};
    bool installed = true;

    if (is_in_front(number, &front))
        return true;
    pthread_mutex_lock(&install_lock);
    if (!is_in_front(number, &front) && (installed = front.sa_flags != -1)) {
        /* SA_NODEFER: a held writer must not look like a thread that blocks the signal. */
        struct sigaction ours = {
            .sa_sigaction = entry_point(entry_for(&chains[number == SIGBUS], &front)),
            .sa_flags = SA_SIGINFO | SA_NODEFER | (front.sa_flags & (SA_ONSTACK | SA_RESTART))};
        installed = !sigaction(number, &ours, NULL);
    }
    pthread_mutex_unlock(&install_lock);
    return installed;
}

bool fault_handler_ensure(void)
{
    return install(SIGSEGV) && install(SIGBUS);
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
    ADD(unblockings, 1);
    sigemptyset(&faults);
    sigaddset(&faults, SIGSEGV);
    sigaddset(&faults, SIGBUS);
    pthread_sigmask(SIG_UNBLOCK, &faults, NULL);
}

void fault_scope_close(const struct fault_scope *scope)
{
    if (!scope->restore)
        return;
    pthread_sigmask(SIG_SETMASK, &scope->mask, NULL);
    ADD(reblockings, 1);
}

bool fault_masks_were_true(bool (*look)(void))
{
    unsigned before = ADD(reblockings, 0);

    return look() && ADD(unblockings, 0) == before;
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
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    access(data);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    trial = NULL;
    return true;
}

void fault_hold_writers(void)
{
    ADD(swaps, 1);
}

void fault_release_writers(void)
{
    ADD(swaps, 1);
    syscall(SYS_futex, &swaps, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

void fault_forked(void)
{
    lock_reset(&install_lock);
    reblockings = unblockings;
}
