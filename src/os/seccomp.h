/*
 * A seccomp filter may answer a system call by killing the process, as systemd's do, and it cannot
 * be read. This tells whether a call that the shim can do without is safe to make. No lock.
 */
#ifndef PINSHIM_OS_SECCOMP_H
#define PINSHIM_OS_SECCOMP_H

#include <stdatomic.h>
#include <stdbool.h>

struct seccomp_trial {
    /* Runs in a child that may share our memory: only bare_call, with arguments that fail. */
    void (*make_calls)(void);
    atomic_long passed_under, failed_under; /* how many filters there were then */
};

/*
 * False if a filter would kill the calling thread for those calls; they may still be refused. A
 * child process tries them, once for each new filter. The program's signals must be blocked.
 */
bool seccomp_spares(struct seccomp_trial *trial);

#endif
