/* The simulated driver's thread for host functions, and its way out of the process. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/support.h"

static void note_thread(void *thread)
{
    *(pthread_t *)thread = pthread_self();
}

TEST(one_thread_runs_the_host_functions_of_every_stream)
{
    pthread_t threads[2];
    fixture_context();
    CUstream blocked = fixture_stream(), other = fixture_stream();
    EXPECT_OK(cu.LaunchHostFunc(blocked, note_thread, &threads[0]));
    EXPECT_OK(cu.StreamSynchronize(blocked));
    struct gate *gate = gate_close(blocked);
    usleep(100000);
    EXPECT_OK(cu.LaunchHostFunc(other, note_thread, &threads[1]));
    usleep(20000);
    CUresult while_blocked = cu.StreamQuery(other);
    gate_open(gate);
    EXPECT_OK(cu.StreamSynchronize(other));
    EXPECT_EQ(while_blocked, CUDA_ERROR_NOT_READY);
    EXPECT(pthread_equal(threads[0], threads[1]));
}

static void leave(int number)
{
    exit(number != SIGALRM); // NOLINT(bugprone-signal-handler,cert-sig30-c): as programs do
}

/* Calls that spend most of their time under the driver's lock and allocate nothing, and a wait. */
static void call_until_the_alarm(bool waits)
{
    uint32_t *flag;
    void *function;
    fixture_context();
    EXPECT_OK(cu.MemHostAlloc((void **)&flag, sizeof *flag, CU_MEMHOSTALLOC_DEVICEMAP));
    *flag = 0;
    EXPECT_OK(cu.StreamWaitValue32(NULL, fixture_device_pointer(flag), 1, 0));
    signal(SIGALRM, leave);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 10000}, NULL);
    for (;;)
        EXPECT_OK(waits ? cu.CtxSynchronize() : cu.GetProcAddress("cuInit", &function, 2000, 0, 0));
}

TEST_ALONE(exit_from_a_handler_that_interrupted_a_call_ends_the_process)
{
    test_deadline(20);
    for (int round = 0; round < 6; round++) {
        int status = -1;
        fflush(stdout);
        pid_t child = fork();
        if (!child) {
            call_until_the_alarm(round == 0);
        }
        for (int waited = 0; waited < 500 && !waitpid(child, &status, WNOHANG); waited++)
            usleep(10000);
        if (status == -1)
            kill(child, SIGKILL);
        EXPECT_EQ(status, 0);
    }
}
