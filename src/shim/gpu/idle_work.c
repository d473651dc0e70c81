#include "shim/gpu/idle_work.h"

#include "os/lifecycle.h"
#include "os/lock.h"
#include "shim/gpu/context_loan.h"
#include "shim/gpu/poll.h"

#include <stdlib.h>

struct put_off {
    LIST_ENTRY(put_off) link;
    CUcontext context;
    idle_work_fn *run;
    void *data;
};

NOT_INHERITED static LIST_HEAD(, put_off) waiting;
NOT_INHERITED static atomic_uint unfinished;

void idle_work_defer(CUcontext context, idle_work_fn *run, void *data)
{
    struct put_off *entry = malloc(sizeof *entry);

    if (!entry) {
        run(data, false);
        return;
    }
    *entry = (struct put_off){.context = context, .run = run, .data = data};
    lock_take(LOCK_TIMELINES);
    LIST_INSERT_HEAD(&waiting, entry, link);
    unfinished++;
    lock_drop(LOCK_TIMELINES);
    idle_work_run_if_idle();
}

/* With no loan, for a context that has ended. */
static struct put_off *take(CUcontext context, struct context_loan *loan)
{
    struct put_off *entry;
    HOLD(LOCK_TIMELINES);

    LIST_FOREACH (entry, &waiting, link)
        if (loan ? context_borrow(loan, entry->context) : !context || entry->context == context)
            break;
    if (entry)
        LIST_REMOVE(entry, link);
    return entry;
}

static void run_waiting(CUcontext context, bool context_ended)
{
    if (!unfinished)
        return;

    HOLD(LOCK_IDLE_WORK);
    for (;;) {
        LOAN(loan);
        struct put_off *entry = take(context, context_ended ? NULL : &loan);
        if (!entry)
            return;

        ENTER(scope, loan.context);
        entry->run(entry->data, context_ended);
        unfinished--;
        free(entry);
    }
}

void idle_work_run(void)
{
    run_waiting(NULL, false);
}

void idle_work_run_if_idle(void)
{
    if (!unfinished || timelines.captures)
        return;
    poll_timelines();
    if (timelines.busy)
        return;
    /* A kernel that started now might wait for this thread, while the clean-up waits for it. */
    timeline_hold_kernels();
    if (!timelines.busy)
        idle_work_run();
    timeline_release_kernels();
}

void idle_work_context_ended(CUcontext context)
{
    run_waiting(context, true);
}
