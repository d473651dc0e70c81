/* A child inherits the loader's list lock as it was. No export of the shim's may wait for it. */
#include "support/support.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static sem_t walking, forked;
static void *libc;

static int wait_for_fork(struct dl_phdr_info *info, size_t size, void *unused)
{
    (void)info, (void)size, (void)unused;
    sem_post(&walking);
    sem_wait(&forked);
    return 1;
}

/* As a C++ throw does before glibc 2.35. */
static void *walk(void *unused)
{
    dl_iterate_phdr(wait_for_fork, NULL);
    return unused;
}

static void expect_to_end_in_a_child(bool (*call)(void))
{
    pthread_t walker;
    int status = -1;

    if (getenv("PINSHIM_TEST_EMULATOR"))
        test_skip("a forked qemu can inherit a lock of its own, and hang");
    libc = dlopen("libc.so.6", RTLD_NOW);
    sem_init(&walking, 0, 0);
    sem_init(&forked, 0, 0);
    EXPECT_OK(pthread_create(&walker, NULL, walk, NULL));
    sem_wait(&walking);

    /* Past the shim's export, whose first use is then in the child. */
    pid_t child = ((pid_t(*)(void))dlsym(libc, "fork"))();
    if (!child) {
        signal(SIGALRM, SIG_DFL);
        alarm(10);
        _exit(!call());
    }
    sem_post(&forked);
    pthread_join(walker, NULL);
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
}

#define IN_A_CHILD(name, condition)     \
    static bool name(void)              \
    {                                   \
        return condition;               \
    }                                   \
    TEST_ALONE(a_child_can_##name)      \
    {                                   \
        expect_to_end_in_a_child(name); \
    }

static bool child_ends(pid_t child)
{
    if (!child)
        _exit(0);
    return waitpid(child, NULL, 0) == child;
}

IN_A_CHILD(advise, !madvise(NULL, 0, MADV_DONTNEED) && !posix_madvise(NULL, 0, POSIX_MADV_NORMAL))
IN_A_CHILD(fork_again, child_ends(fork()))
IN_A_CHILD(close_a_library, !dlclose(libc))
IN_A_CHILD(open_a_library, dlopen("libc.so.6", RTLD_NOW | RTLD_DEEPBIND))
IN_A_CHILD(set_signals, signal(SIGSEGV, SIG_IGN) != SIG_ERR && !sigprocmask(SIG_BLOCK, NULL, NULL))
IN_A_CHILD(look_for_cuda, !dlsym(RTLD_DEFAULT, "cuInit") && !dlsym(RTLD_DEFAULT, "cuMemFreeHost"))
