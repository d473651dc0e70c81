/* Lets a thread touch memory that the program may have unmapped. All state is the thread's own. */
#ifndef PINSHIM_OS_FAULT_H
#define PINSHIM_OS_FAULT_H

#include "os/basics.h"

#include <signal.h>

/* Puts the handler back in front if the program has replaced it. */
bool fault_handler_ensure(void);

/* Brackets a series of fault_try calls. Three system calls, so take one for many. */
struct fault_scope {
    sigset_t mask;
    bool restore;
};
void fault_scope_open(struct fault_scope *scope);
void fault_scope_close(const struct fault_scope *scope);
/*
 * Makes those calls now, while the GPU works, for a scope that this thread opens very soon. Undo it
 * before the program's code runs again, since that may change the mask or the handlers.
 */
void fault_scope_anticipate(void);
void fault_scope_unanticipate(void);

struct fault {
    uintptr_t address;
    bool unmapped; /* or past a file's end; rather than protected, or refused by the hardware */
};
/* Runs `access`, which must take no lock. False if it was cut short by a fault. */
bool fault_try(void (*access)(void *), void *data, struct fault *fault);

/* Until it is set to NULL, this hears of the thread's faults first. True retries the access. */
typedef bool fault_remedy_fn(void);
void fault_set_remedy(fault_remedy_fn *remedy);

#endif
