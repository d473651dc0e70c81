/*
 * Keeps a handler of ours in front for SIGSEGV and SIGBUS, and passes what it does not want to the
 * program's own. The kernel keeps the program's mask and flags, and an entry point that stands for
 * its handler, so a change is still one system call, in a signal handler or a vfork's child too.
 * No lock.
 */
#ifndef PINSHIM_OS_FAULT_CHAIN_H
#define PINSHIM_OS_FAULT_CHAIN_H

#include <signal.h>
#include <stdbool.h>

/* Sees every such signal first. True has the access made again; it may also jump out. */
typedef bool fault_filter_fn(int number, const siginfo_t *info, void *context);

/* Goes in front; again, if a raw system call has set a handler since. The filter never changes. */
bool fault_chain_lead(fault_filter_fn *filter);

/* sigaction as the program must see it: ours stays in front, and is never reported. */
int fault_chain_sigaction(int number, const struct sigaction *action, struct sigaction *old);

#define IS_FAULT_SIGNAL(number) ((number) == SIGSEGV || (number) == SIGBUS)

#endif
