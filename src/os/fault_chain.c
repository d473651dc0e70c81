#include "os/fault_chain.h"

#include "os/bare_call.h"
#include "os/symbols.h"

#include <stdatomic.h>

#define EIGHT(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
/* 00 to 077. Once a program has used more handlers than that, new ones stand alone. */
#define ENTRIES(X) \
    EIGHT(X, 00)   \
    EIGHT(X, 01) EIGHT(X, 02) EIGHT(X, 03) EIGHT(X, 04) EIGHT(X, 05) EIGHT(X, 06) EIGHT(X, 07)

/* In the bits above a handler's address: the two flags that the kernel cannot keep for it. */
#define TAKEN (1ULL << 63)
#define WANTS_INFO (1ULL << 62)
#define ONE_SHOT (1ULL << 61)
#define HANDLER_IN(word) ((void *)(uintptr_t)((word) & (ONE_SHOT - 1)))

typedef void handler_fn(int, siginfo_t *, void *);

static void handle(unsigned entry, int number, siginfo_t *info, void *context);

#define DEFINE_ENTRY(n)                                               \
    static void entry_##n(int number, siginfo_t *info, void *context) \
    {                                                                 \
        handle(n, number, info, context);                             \
    }
ENTRIES(DEFINE_ENTRY)
#define LIST_ENTRY_POINT(n) entry_##n,
static handler_fn *const entries[] = {ENTRIES(LIST_ENTRY_POINT)};

/* The handler that each entry point stands for. Once set, it never changes. */
static _Atomic uint64_t handlers[COUNT_OF(entries)];
static fault_filter_fn *_Atomic our_filter;
/* Going in front reads an action and writes it back, which would undo a change in between. */
NOT_INHERITED static atomic_int leading, changing;

EARLY static int next_sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
    return NEXT(sigaction)(number, action, old);
}

EARLY static struct sigaction *wrap(struct sigaction *action)
{
    uint64_t word = (uintptr_t)action->sa_handler | TAKEN |
                    (action->sa_flags & SA_SIGINFO ? WANTS_INFO : 0) |
                    (action->sa_flags & SA_RESETHAND ? ONE_SHOT : 0);

    for (size_t i = 0; i < COUNT_OF(entries); i++) {
        uint64_t seen = 0;
        if (atomic_compare_exchange_strong(&handlers[i], &seen, word) || seen == word) {
            action->sa_sigaction = entries[i];
            action->sa_flags = (int)((action->sa_flags | SA_SIGINFO) & ~SA_RESETHAND);
            break;
        }
    }
    return action;
}

/* False if it is no entry point of ours. */
EARLY static bool unwrap(struct sigaction *action)
{
    for (size_t i = 0; i < COUNT_OF(entries); i++) {
        if (action->sa_sigaction != entries[i])
            continue;
        action->sa_handler = HANDLER_IN(handlers[i]);
        action->sa_flags =
            (int)((action->sa_flags & ~SA_SIGINFO) | (handlers[i] & WANTS_INFO ? SA_SIGINFO : 0) |
                  (handlers[i] & ONE_SHOT ? SA_RESETHAND : 0));
        return true;
    }
    return false;
}

/* For a second at most: the other side may be the very code that a signal handler interrupted. */
EARLY static void wait_for(const atomic_int *count)
{
    static const struct timespec millisecond = {0, 1000000};

    for (int i = 0; i < 1000 && *count > 0; i++)
        bare_call(SYS_nanosleep, (long)&millisecond, 0, 0, 0);
}

EARLY int fault_chain_sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
    struct sigaction wrapped;

    if (!IS_FAULT_SIGNAL(number))
        return next_sigaction(number, action, old);
    changing++;
    if (leading) {
        changing--;
        wait_for(&leading);
        changing++;
    }
    if (action && our_filter) {
        wrapped = *action;
        unwrap(&wrapped);
        action = wrap(&wrapped);
    }

    int result = next_sigaction(number, action, old);
    changing--;
    if (!result && old)
        unwrap(old);
    return result;
}

static void handle(unsigned entry, int number, siginfo_t *info, void *context)
{
    void *handler = HANDLER_IN(handlers[entry]);
    bool sent = info && info->si_code <= 0;
    struct sigaction action = {.sa_handler = SIG_DFL};

    if (atomic_load(&our_filter)(number, info, context) || (handler == SIG_IGN && sent))
        return;
    if (handler == SIG_DFL || handler == SIG_IGN) {
        /* A real fault repeats on return, and the core dump shows where. */
        next_sigaction(number, &action, NULL);
        if (sent)
            raise(number);
        return;
    }
    if (handlers[entry] & ONE_SHOT) {
        fault_chain_sigaction(number, NULL, &action);
        action.sa_handler = SIG_DFL;
        fault_chain_sigaction(number, &action, NULL);
    }
    /* A handler of one argument ignores the others, which the kernel passes in the same way. */
    ((handler_fn *)handler)(number, info, context);
}

static bool is_in_front(int number, struct sigaction *action)
{
    *action = (struct sigaction){0};
    return !next_sigaction(number, NULL, action) && unwrap(action);
}

static bool lead(int number, fault_filter_fn *filter)
{
    struct sigaction action;

    if (is_in_front(number, &action))
        return true;
    leading++;
    wait_for(&changing);
    our_filter = filter;

    bool led = is_in_front(number, &action) || !next_sigaction(number, wrap(&action), NULL);
    leading--;
    return led;
}

bool fault_chain_lead(fault_filter_fn *filter)
{
    return lead(SIGSEGV, filter) && lead(SIGBUS, filter);
}
