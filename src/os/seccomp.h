/*
 * A seccomp filter may answer a system call by killing the process, as systemd's do, and it cannot
 * be read. This tells whether a call that the shim can do without is safe to make. No lock.
 */
#ifndef PINSHIM_OS_SECCOMP_H
#define PINSHIM_OS_SECCOMP_H

#include <stdatomic.h>
#include <stdbool.h>

struct seccomp_trial {
    /*
     * Makes the calls with bad arguments, and says whether each got the kernel's own error. It runs
     * in a child that may share our memory, so it uses only bare_call.
     */
    bool (*calls_get_through)(void);
    atomic_long passed_under, failed_under; /* how many filters there were then */
};

/*
 * False if a filter on this thread refuses those calls or kills for them, or if no child can be
 * started to try them. That is done once for each new filter. Block the program's signals first.
 */
bool seccomp_allows(struct seccomp_trial *trial);

#endif
