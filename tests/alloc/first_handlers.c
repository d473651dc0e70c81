#include "first_handlers.h"

#include <pthread.h>
#include <stdlib.h>

static struct fork_handlers current;

void first_handlers_set(struct fork_handlers handlers)
{
    current = handlers;
}

static void prepare(void)
{
    if (current.prepare)
        current.prepare();
}

static void child(void)
{
    if (current.child)
        current.child();
}

__attribute__((constructor)) static void start(void)
{
    if (pthread_atfork(prepare, NULL, child) != 0)
        abort();
}
