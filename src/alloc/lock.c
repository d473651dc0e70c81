#include "alloc/lock.h"

#include <pthread.h>

/* A recursive mutex would not do: it names its owner by thread ID, which a fork changes. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static THREAD_LOCAL unsigned depth;

void lock_take(void)
{
    if (depth++ == 0)
        pthread_mutex_lock(&mutex);
}

void lock_drop(void)
{
    if (--depth == 0)
        pthread_mutex_unlock(&mutex);
}
