/* The kernel knows a shared futex by its page, so a swap would leave its sleeper on the old one. */
#include "pairs.h"

#include <errno.h>
#include <linux/futex.h>
#include <semaphore.h>
#include <sys/syscall.h>
#include <unistd.h>

static struct {
    sem_t semaphore;
    pthread_mutex_t mutex;
} * objects;

/* nvmap's pages do not. */
static bool aliases_take_shared_futexes(void)
{
    uint8_t *pages = pages_map(RANGE);

    alias_range(pages, RANGE);
    bool taken = syscall(SYS_futex, pages, FUTEX_WAKE, 1, NULL, NULL, 0) == 0;
    unalias_range(pages, RANGE);
    return taken;
}

static void prepare(void)
{
    pthread_mutexattr_t robust;

    objects = (void *)pages_map(RANGE);
    EXPECT_OK(sem_init(&objects->semaphore, true, 0));
    pthread_mutexattr_init(&robust);
    pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
    EXPECT_OK(pthread_mutex_init(&objects->mutex, &robust));
}

static void check_sleeper(long (*sleep)(void), void (*hold)(void), void (*wake)(void))
{
    bool taken = aliases_take_shared_futexes();

    prepare();
    for (int registering = 1; registering >= 0; registering--) {
        hold();
        struct caller *sleeper = caller_start(sleep);
        if (registering)
            fixture_register(objects, RANGE, CU_MEMHOSTREGISTER_DEVICEMAP);
        else
            EXPECT_OK(cu.MemHostUnregister(objects));
        bool aliased = is_aliased(objects);
        wake();
        caller_finish(sleeper, NULL);
        EXPECT_OK(sleeper->result);
        EXPECT_EQ(aliased, registering && taken);
    }
}

static long wait_for_semaphore(void)
{
    return sem_wait(&objects->semaphore);
}

static void expect_semaphore_empty(void)
{
    EXPECT(sem_trywait(&objects->semaphore) && errno == EAGAIN);
}

static void post_semaphore(void)
{
    sem_post(&objects->semaphore);
}

TEST(a_sleeper_on_a_shared_semaphore_is_woken)
{
    check_sleeper(wait_for_semaphore, expect_semaphore_empty, post_semaphore);
}

static long wait_for_mutex(void)
{
    return pthread_mutex_lock(&objects->mutex) || pthread_mutex_unlock(&objects->mutex);
}

static void lock_mutex(void)
{
    pthread_mutex_lock(&objects->mutex);
}

static void unlock_mutex(void)
{
    pthread_mutex_unlock(&objects->mutex);
}

TEST(a_sleeper_on_a_robust_mutex_is_woken)
{
    check_sleeper(wait_for_mutex, lock_mutex, unlock_mutex);
}
