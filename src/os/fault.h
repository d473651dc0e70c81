/* Lets a thread touch memory that the program may have unmapped. No lock. */
#ifndef PINSHIM_OS_FAULT_H
#define PINSHIM_OS_FAULT_H

#include "os/basics.h"

#include <signal.h>

/* Puts the handler in front; again, if a raw system call has replaced it. */
bool fault_handler_ensure(void);

/* Brackets a series of fault_try calls. No system call, unless the thread may block faults. */
struct fault_scope {
    sigset_t mask;
    bool restore;
};
void fault_scope_open(struct fault_scope *scope);
void fault_scope_close(const struct fault_scope *scope);

/* The thread's signal mask may be about to change, or has just changed. */
void fault_mask_changed(void);
/* A handler will run with these signals blocked, and no call will tell of it. */
void fault_note_handler_mask(const sigset_t *mask);
/* From now on any thread's mask may change unseen. */
void fault_mask_is_hidden(void);

struct fault {
    uintptr_t address;
    bool unmapped; /* or past a file's end; rather than protected, or refused by the hardware */
};
/* Runs `access`, which must take no lock. False if it was cut short by a fault. */
bool fault_try(void (*access)(void *), void *data, struct fault *fault);

/* Until it is set to NULL, this hears of the thread's faults first. True retries the access. */
typedef bool fault_remedy_fn(void);
void fault_set_remedy(fault_remedy_fn *remedy);

/* Hears first of every thread's fault on unmapped memory, the program's too. True retries. */
typedef bool fault_hole_fn(uintptr_t address);
void fault_set_hole_remedy(fault_hole_fn *remedy);

#endif
