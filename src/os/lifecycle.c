#include "os/lifecycle.h"

#include "os/basics.h"
#include "os/lock.h"

/* The linker's names for the section's ends. */
extern char __start_pinshim_not_inherited[] __attribute__((weak, visibility("hidden")));
extern char __stop_pinshim_not_inherited[] __attribute__((weak, visibility("hidden")));

UNCHECKED void lifecycle_start_afresh(void)
{
    /* What the state points to cannot be freed. A copy spares it a leak checker's complaint. */
    static _Alignas(64) volatile char inherited[2048];
    volatile char *state = __start_pinshim_not_inherited;
    size_t size = (uintptr_t)__stop_pinshim_not_inherited - (uintptr_t)state;

    lock_forked();
    for (size_t i = 0; i < size; i++) {
        if (!state[i])
            continue;
        inherited[i % sizeof inherited] = state[i];
        state[i] = 0;
    }
}
