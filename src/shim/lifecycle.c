/* The shim's table of what happens at a fork, at the end of a context and at exit. */
#include "os/lifecycle.h"

#include "alloc/for_shim.h"
#include "os/child_copy.h"
#include "os/lock.h"
#include "os/symbols.h"
#include "os/vma.h"
#include "report/report.h"
#include "shim/alias/alias.h"
#include "shim/gpu/context_refs.h"
#include "shim/gpu/idle_work.h"
#include "shim/gpu/poll.h"

#include "shim/mirror/mirror.h"
#include "shim/order/push.h"
#include "shim/pinned/block.h"
#include "shim/pinned/scratch.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>

static void allocator_fork(enum fork_step step)
{
    READ_MAPPINGS_ONCE();

    if (pinshim_alloc_fork)
        pinshim_alloc_fork(step, child_copy_take);
}

/*
 * A module needs no row to forget its state in a child: it marks that NOT_INHERITED. The forking
 * thread goes down the table before the fork, in the order of the locks, and up it afterwards.
 * Every other column is run from the top.
 */
static const struct {
    void (*fork)(enum fork_step step);
    void (*forked)(void); /* in the child, once every lock is free */
    void (*context_ending)(CUcontext context);
    void (*context_to_end)(CUcontext context); /* not where it may survive */
    void (*context_ended)(CUcontext context);
    void (*exit)(void);
} modules[] = {

    {.context_ending = push_leave_context, .context_ended = push_context_ended},
    {.context_ended = idle_work_context_ended},
    {.context_ending = timeline_trim, .context_ended = timeline_context_ended, .exit = poll_stop},
    {.context_to_end = scratch_give_back, .context_ended = scratch_give_back},
    {.context_ending = block_trim, .context_ended = block_context_ended},
    {.context_ended = context_refs_ended},
    {.context_ended = mirror_free_spares},
    {.fork = alias_fork},
    {.fork = allocator_fork},
    {.forked = report_forget},
    {.fork = symbols_fork},
    {.fork = child_copies_fork},
};

void lifecycle_fork(enum fork_step step)
{
    DEFER_CANCELLATION();
    int saved = errno;

    for (size_t i = 0; i < COUNT_OF(modules); i++) {
        size_t row = step == FORK_PREPARE ? i : COUNT_OF(modules) - 1 - i;
        if (modules[row].fork)
            modules[row].fork(step);
    }
    if (step == FORK_CHILD)
        lifecycle_start_afresh();
    for (size_t i = 0; step == FORK_CHILD && i < COUNT_OF(modules); i++)
        if (modules[i].forked)
            modules[i].forked();
    errno = saved;
}

void lifecycle_context_ending(void *context, bool may_survive)
{
    for (size_t i = 0; i < COUNT_OF(modules); i++) {
        if (modules[i].context_ending)
            modules[i].context_ending(context);
        if (modules[i].context_to_end && !may_survive)
            modules[i].context_to_end(context);
    }
}

void lifecycle_context_ended(void *context)
{
    for (size_t i = 0; i < COUNT_OF(modules); i++)
        if (modules[i].context_ended)
            modules[i].context_ended(context);
}

static void at_exit(void)
{
    lock_strand_held();
    for (size_t i = 0; i < COUNT_OF(modules); i++)
        if (modules[i].exit)
            modules[i].exit();
}

void lifecycle_expect_exit(void)
{
    static atomic_bool expected;

    if (!atomic_exchange(&expected, true))
        atexit(at_exit);
}
