#include "os/seccomp.h"

#include "os/bare_call.h"
#include "os/lines.h"
#include "os/pages.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#define CHILD_STACK (64 * KIB)
#define HAS_RESTORER 0x04000000 /* x86-64 runs no handler without this flag */

/* From Linux 4.11 to 5.15, a filter kills a process together with all that share its memory. */
static bool kills_sharers(void)
{
    struct utsname system;
    char *rest;

    if (uname(&system))
        return true;
    long version = 1000 * strtol(system.release, &rest, 10);
    version += strtol(rest + 1, NULL, 10);
    return version >= 4011 && version <= 5015;
}

UNCHECKED static void end_trapped(void)
{
    bare_call(SYS_exit, 1, 0, 0, 0);
}

UNCHECKED static int try_calls(void *trial)
{
    const uintptr_t action[4] = {(uintptr_t)end_trapped, HAS_RESTORER};
    const uint64_t all_but_trap = ~(1ULL << (SIGSYS - 1));

    /* A limit of 1 also keeps a core from being piped to a collector. */
    bare_call(SYS_prlimit64, 0, RLIMIT_CORE, (long)(const uint64_t[]){1, 1}, 0);
    bare_call(SYS_rt_sigaction, SIGSYS, (long)action, 0, sizeof all_but_trap);
    bare_call(SYS_rt_sigprocmask, SIG_SETMASK, (long)&all_but_trap, 0, sizeof all_but_trap);
    return !((struct seccomp_trial *)trial)->calls_get_through();
}

/* The child's wait status, or -1 if there could be no child. */
UNCHECKED static int run_child(struct seccomp_trial *trial, uintptr_t stack, int flags)
{
    pid_t child = __clone(try_calls, (void *)(stack + CHILD_STACK), flags, trial);
    int status = -1;

    while (child > 0 && bare_call(SYS_wait4, child, (long)&status, __WCLONE, 0) == -EINTR)
        continue;
    return status;
}

bool seccomp_allows(struct seccomp_trial *trial)
{
    if (bare_call(SYS_prctl, PR_GET_SECCOMP, 0, 0, 0) <= 0)
        return true;

    /* Linux counts them since 5.9. */
    long filters = labs(read_number("/proc/thread-self/status", "Seccomp_filters:", 1));
    if (filters != trial->passed_under && filters != trial->failed_under) {
        uintptr_t stack = pages_map(CHILD_STACK, READ_WRITE);
        int flags = CLONE_UNTRACED | CLONE_FILES | (kills_sharers() ? 0 : CLONE_VM);
        int status = stack ? run_child(trial, stack, flags) : -1;

        pages_unmap(stack, CHILD_STACK);
        if (status != -1 && status != SIGKILL)
            *(status ? &trial->failed_under : &trial->passed_under) = filters;
    }
    return filters == trial->passed_under;
}
