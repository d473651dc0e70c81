#include "shim/gpu/lull.h"

#include "os/lifecycle.h"
#include "os/lock.h"
#include "shim/gpu/capture.h"
#include "shim/gpu/timeline.h"

#include <stdlib.h>

struct put_off {
    LIST_ENTRY(put_off) link;
    CUcontext context;
    lull_fn *run;
    void *data;
};

NOT_INHERITED static LIST_HEAD(, put_off) waiting;
NOT_INHERITED static atomic_uint unfinished;

void lull_defer(CUcontext context, lull_fn *run, void *data)
{
    timeline_poll();

    struct put_off *entry = timeline_any_busy() || capture_any() ? malloc(sizeof *entry) : NULL;
    if (!entry) {
        run(data, false);
        return;
    }
    *entry = (struct put_off){.context = context, .run = run, .data = data};

    HOLD(LOCK_LULL);
    LIST_INSERT_HEAD(&waiting, entry, link);
    unfinished++;
}

static void run_waiting(CUcontext context, bool context_ended)
{
    struct context_scope scope;

    if (!unfinished)
        return;

    HOLD(LOCK_LULL);
    for (struct put_off *entry = LIST_FIRST(&waiting), *next; entry; entry = next) {
        next = LIST_NEXT(entry, link);
        if (context && entry->context != context)
            continue;
        LIST_REMOVE(entry, link);
        context_enter(context_ended ? NULL : entry->context, &scope);
        entry->run(entry->data, context_ended);
        context_leave(&scope);
        free(entry);
        unfinished--;
    }
}

void lull_reached(void)
{
    run_waiting(NULL, false);
}

void lull_context_ended(CUcontext context)
{
    run_waiting(context, true);
}
