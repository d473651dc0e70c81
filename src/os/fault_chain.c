#include "os/fault_chain.h"

#include "os/lock.h"

#include <stdatomic.h>

/*
 * A program that replaces our handler often chains back to it. If we then went in front again
 * with the same function, the two would call each other for ever. So each handler that we
 * displace gets an entry point of its own, which passes faults to that handler and no other.
 */
#define ENTRIES(X) \
    X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15)
enum {
    ENTRY_COUNT = 16
};

typedef void handler_fn(int, siginfo_t *, void *);

static struct chain {
    struct sigaction displaced[ENTRY_COUNT];
    atomic_bool spent[ENTRY_COUNT]; /* SA_RESETHAND has fired */
    unsigned count;
} chains[2];

static fault_filter_fn *_Atomic our_filter;

static void pass_on(struct chain *chain, unsigned entry, int number, siginfo_t *info, void *context)
{
    const struct sigaction *action = &chain->displaced[entry];
    bool sent = info && info->si_code <= 0;
    bool spent = (action->sa_flags & SA_RESETHAND) && atomic_exchange(&chain->spent[entry], true);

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

    if (!is_fault || !atomic_load(&our_filter)(number, info, context))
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
    chain->spent[entry] = false;
    return entry;
}

static bool install(int number)
{
    struct sigaction front = {.sa_flags = -1};
    bool installed = true;

    if (is_in_front(number, &front))
        return true;
    HOLD(LOCK_FAULT_HANDLER);
    if (!is_in_front(number, &front) && (installed = front.sa_flags != -1)) {
        /* SA_NODEFER, since pass_on blocks what the program's handler has asked for. */
        struct sigaction ours = {
            .sa_sigaction = entry_point(entry_for(&chains[number == SIGBUS], &front)),
            .sa_flags = SA_SIGINFO | SA_NODEFER | (front.sa_flags & (SA_ONSTACK | SA_RESTART))};
        installed = !sigaction(number, &ours, NULL);
    }
    return installed;
}

bool fault_chain_lead(fault_filter_fn *filter)
{
    if (!our_filter)
        our_filter = filter;
    return install(SIGSEGV) && install(SIGBUS);
}
