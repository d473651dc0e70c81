/* The process's own events: its start and exit, forks, and libraries that it closes. */
#include "os/symbols.h"
#include "shim/api/api.h"
#include "shim/interpose/hooks.h"
#include "util/lock.h"
#include "util/report.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <unistd.h>

static void before_fork(void)
{
    lifecycle_fork(FORK_PREPARE);
}

static void in_parent(void)
{
    lifecycle_fork(FORK_PARENT);
}

static void in_child(void)
{
    lifecycle_fork(FORK_CHILD);
}

/* What the compiler's start files would define. Without them, a process starts and ends sooner. */
void *__dso_handle = &__dso_handle;

/* Letter by letter, since a string to compare with would be one more page to fault in. */
static bool may_name_report(const char *entry)
{
    return entry[0] == 'P' && entry[1] == 'I' && entry[2] == 'N' && entry[3] == 'S' &&
           entry[4] == 'H' && entry[5] == 'I' && entry[6] == 'M' && entry[7] == '_' &&
           entry[8] == 'R';
}

/* This is all that a process without CUDA runs, so it stays within this file and libc. */
__attribute__((constructor)) static void start(void)
{
    /* Set first, so they run innermost: the program's own fork handlers see its memory. */
    pthread_atfork(before_fork, in_parent, in_child);
    for (char **entry = environ; entry && *entry; entry++) {
        if (may_name_report(*entry) && settings_peek().report) {
            report_at_exit();
            break;
        }
    }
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
