/*
 * Keeps a handler of ours in front for SIGSEGV and SIGBUS, and passes what it does not want to the
 * program's own. Once installed it stays. LOCK_FAULT_HANDLER guards installation.
 */
#ifndef PINSHIM_OS_FAULT_CHAIN_H
#define PINSHIM_OS_FAULT_CHAIN_H

#include <signal.h>
#include <stdbool.h>

/* Sees real faults only. True has the access made again; it may also jump out. */
typedef bool fault_filter_fn(int number, const siginfo_t *info, void *context);

/* Goes back in front if the program has set a handler since. The filter never changes. */
bool fault_chain_lead(fault_filter_fn *filter);

#endif
