#include "os/thread_start.h"

#include "os/bare_call.h"
#include "os/seccomp.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

static void take_only_faults(sigset_t *old)
{
    sigset_t blocked;

    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &blocked, old);
}

static bool start_on(const cpu_set_t *cores, pthread_t *thread, void *(*run)(void *),
                     void *argument)
{
    pthread_attr_t attributes;

    pthread_attr_init(&attributes);
    pthread_attr_setinheritsched(&attributes, PTHREAD_EXPLICIT_SCHED);
    pthread_attr_setschedpolicy(&attributes, SCHED_OTHER);
    /* Unless it is named, the priority is the caller's, and a real-time one is refused. */
    pthread_attr_setschedparam(&attributes, &(struct sched_param){0});
    if (cores)
        pthread_attr_setaffinity_np(&attributes, sizeof *cores, cores);
    bool started = !pthread_create(thread, &attributes, run, argument);
    pthread_attr_destroy(&attributes);
    return started;
}

UNCHECKED static bool scheduler_calls_get_through(void)
{
    return bare_call(SYS_sched_setscheduler, -1, 0, 0, 0) == -EINVAL &&
           bare_call(SYS_sched_setaffinity, -1, 0, 0, 0) == -ESRCH;
}

/* Whether a new thread would inherit a priority, or be kept off some core. */
static bool is_confined(int policy)
{
    cpu_set_t cores;

    return policy != SCHED_OTHER || sched_getaffinity(0, sizeof cores, &cores) ||
           CPU_COUNT(&cores) < sysconf(_SC_NPROCESSORS_ONLN);
}

/* A real-time thread may never yield its core, and nothing is moved off an isolated one. */
static bool start_apart(pthread_t *thread, void *(*run)(void *), void *argument)
{
    static struct seccomp_trial trial = {.calls_get_through = scheduler_calls_get_through};
    int policy = sched_getscheduler(0) & ~SCHED_RESET_ON_FORK;
    cpu_set_t cores;

    /* systemd's SystemCallFilter=~@resources kills for a choice of either. */
    if (!is_confined(policy) || !seccomp_allows(&trial))
        return false;
    memset(&cores, 0xff, sizeof cores);
    if (policy == SCHED_FIFO || policy == SCHED_RR)
        CPU_CLR((size_t)sched_getcpu(), &cores);
    /* There may be no other core. */
    return start_on(&cores, thread, run, argument) || start_on(NULL, thread, run, argument);
}

bool thread_start_joinable(pthread_t *thread, void *(*run)(void *), void *argument,
                           const char *name)
{
    sigset_t old;

    take_only_faults(&old);
    /* There may be no need, or no right, to choose. */
    bool started =
        start_apart(thread, run, argument) || !pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    if (started)
        pthread_setname_np(*thread, name);
    return started;
}

bool thread_start(void *(*run)(void *), const char *name)
{
    pthread_t thread;

    return thread_start_joinable(&thread, run, NULL, name) && !pthread_detach(thread);
}
