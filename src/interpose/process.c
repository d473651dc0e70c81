/* The process's own events: its start and exit, forks, and libraries that it closes. */
#include "api/api.h"
#include "interpose/hooks.h"
#include "os/symbols.h"
#include "util/lock.h"
#include "util/report.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>

static void on_fork(enum fork_step step)
{
    DEFER_CANCELLATION();
    int saved = errno;

    /* Innermost, since a lookup may be made under any other lock. */
    if (step != FORK_PREPARE)
        symbols_fork(step);
    api_fork(step);
    if (step == FORK_PREPARE)
        symbols_fork(step);
    errno = saved;
}

static void before_fork(void)
{
    on_fork(FORK_PREPARE);
}

static void in_parent(void)
{
    on_fork(FORK_PARENT);
}

static void in_child(void)
{
    on_fork(FORK_CHILD);
}

/* Set first, these run last before a fork and first after it: the program's own see its memory. */
__attribute__((constructor)) static void start(void)
{
    pthread_atfork(before_fork, in_parent, in_child);
}

__attribute__((destructor)) static void finish(void)
{
    report_write();
}

int dlclose_in_libc(void *handle)
{
    static void *next;

    if (!LOAD(next))
        STORE(next, symbols_next("dlclose").address);
    return ((int (*)(void *))LOAD(next))(handle);
}

/* The shim holds no reference to the driver, so it must notice when the program lets it go. */
EXPORTED int dlclose(void *handle)
{
    int result = dlclose_in_libc(handle);
    int saved = errno;

    hooks_forget_linked();
    api_library_closed();
    errno = saved;
    return result;
}
