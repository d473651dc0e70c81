/*
 * The calls that set a signal's action or a thread's mask. The fault guard must stay in front of
 * the program's handlers, and must know, with no system call, that faults are not blocked.
 */
#include "os/fault.h"
#include "os/fault_chain.h"
#include "os/symbols.h"
#include "shim/interpose/hooks.h"

#include <errno.h>

/* By a label, since libc's headers rename some of these names and deprecate others. */
#define EXPORT_AS(name, type, ...)                             \
    EXPORTED type exported_##name(__VA_ARGS__) __asm__(#name); \
    EARLY type exported_##name(__VA_ARGS__)
#define FORWARD(name) NEXT_NAMED(exported_##name, #name)

EXPORT_AS(sigaction, int, int number, const struct sigaction *action, struct sigaction *old)
{
    if (action && !IS_FAULT_SIGNAL(number) && (uintptr_t)action->sa_handler > (uintptr_t)SIG_IGN)
        fault_note_handler_mask(&action->sa_mask);
    return fault_chain_sigaction(number, action, old);
}
EXPORTED __typeof__(exported_sigaction) __sigaction __attribute__((alias("sigaction")));

/* libc's own forms of signal() call its sigaction directly, past the export above. */
static sighandler_t set_handler(int number, sighandler_t handler, unsigned flags)
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = (int)flags}, old = {0};

    if (handler == SIG_ERR) {
        errno = EINVAL;
        return SIG_ERR;
    }
    if (flags & SA_RESTART)
        sigaddset(&action.sa_mask, number);
    return fault_chain_sigaction(number, handler == SIG_HOLD ? NULL : &action, &old)
               ? SIG_ERR
               : old.sa_handler;
}

#define SETS_HANDLER(name, flags)                                            \
    EXPORT_AS(name, sighandler_t, int number, sighandler_t handler)          \
    {                                                                        \
        return IS_FAULT_SIGNAL(number) ? set_handler(number, handler, flags) \
                                       : FORWARD(name)(number, handler);     \
    }
SETS_HANDLER(signal, SA_RESTART)
SETS_HANDLER(bsd_signal, SA_RESTART)
SETS_HANDLER(ssignal, SA_RESTART)
SETS_HANDLER(sysv_signal, SA_RESETHAND | SA_NODEFER)
SETS_HANDLER(__sysv_signal, SA_RESETHAND | SA_NODEFER)

EXPORT_AS(sigignore, int, int number)
{
    return set_handler(number, SIG_IGN, 0) == SIG_ERR ? -1 : 0;
}

EXPORT_AS(sigset, sighandler_t, int number, sighandler_t handler)
{
    sigset_t only = {0}, mask;

    if (!IS_FAULT_SIGNAL(number))
        return FORWARD(sigset)(number, handler);

    sighandler_t old = set_handler(number, handler, 0);
    sigaddset(&only, number);
    if (old == SIG_ERR || sigprocmask(handler == SIG_HOLD ? SIG_BLOCK : SIG_UNBLOCK, &only, &mask))
        return SIG_ERR;
    return sigismember(&mask, number) ? SIG_HOLD : old;
}

/* None of these has more than three arguments, and each comes in a register. */
#define MAY_BLOCK(name)                                       \
    EXPORT_AS(name, int, long first, long second, long third) \
    {                                                         \
        fault_mask_changed();                                 \
        return FORWARD(name)(first, second, third);           \
    }
MAY_BLOCK(pthread_sigmask)
MAY_BLOCK(sigprocmask)
MAY_BLOCK(sigblock)
MAY_BLOCK(sigsetmask)
MAY_BLOCK(sighold)
MAY_BLOCK(sigsuspend)
MAY_BLOCK(siglongjmp)
MAY_BLOCK(__longjmp_chk)
MAY_BLOCK(setcontext)
MAY_BLOCK(swapcontext)
