#include "early_handler.h"

#include <pthread.h>

static void (*on_prepare)(void), (*on_child)(void);

void early_handlers_set(void (*prepare)(void), void (*child)(void))
{
    on_prepare = prepare;
    on_child = child;
}

static void before_fork(void)
{
    if (on_prepare)
        on_prepare();
}

static void in_child(void)
{
    if (on_child)
        on_child();
}

__attribute__((constructor)) static void start(void)
{
    pthread_atfork(before_fork, NULL, in_child);
}
