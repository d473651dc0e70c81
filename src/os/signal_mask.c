#include "os/signal_mask.h"

#include "os/bare_call.h"
#include "os/fault.h"

#include <signal.h>

uint64_t signal_mask_defer_handlers(void)
{
    uint64_t handled = 0;
    uint64_t mask = 0;

    for (int number = 1; number <= 64; number++) {
        uintptr_t action[4] = {0}; /* the kernel's, which starts with the handler */
        bare_call(SYS_rt_sigaction, number, 0, (long)action, sizeof mask);
        if (action[0] != (uintptr_t)SIG_DFL && action[0] != (uintptr_t)SIG_IGN)
            handled |= SIGNAL_BIT(number);
    }
    bare_call(SYS_rt_sigprocmask, SIG_BLOCK, 0, (long)&mask, sizeof mask);
    /* A sandbox's SIGSYS handler answers for a forbidden call, which would kill if it were blocked.
     */
    handled &= ~SIGNAL_BIT(SIGSYS);
    signal_mask_set((mask | handled) & ~(SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS)));
    return mask;
}

void signal_mask_set(uint64_t mask)
{
    bare_call(SYS_rt_sigprocmask, SIG_SETMASK, (long)&mask, 0, sizeof mask);
    fault_mask_changed();
}
