/* The events that mark places on timelines, recycled within their context. */
#include "os/lifecycle.h"
#include "os/lock.h"
#include "shim/gpu/timeline_parts.h"

#include <stdlib.h>

NOT_INHERITED static LIST_HEAD(, mark) spare_marks;

struct mark *mark_find(const struct timeline *timeline, const void *owner)
{
    struct mark *mark;

    LIST_FOREACH (mark, &timeline->marks, link)
        if (mark->owner == owner)
            break;
    return mark;
}

static struct mark *take_spare_mark(CUcontext context)
{
    struct mark *mark;
    HOLD(LOCK_TIMELINES);

    LIST_FOREACH (mark, &spare_marks, link)
        if (!context || mark->context == context)
            break;
    if (mark)
        LIST_REMOVE(mark, link);
    return mark;
}

/* The timeline's context is current. */
static struct mark *add_mark(struct timeline *timeline, const void *owner)
{
    struct mark *mark = take_spare_mark(timeline->id.context);

    if (!mark && (mark = malloc(sizeof *mark)) &&
        DRIVER(EventCreate, &mark->event, CU_EVENT_DISABLE_TIMING)) {
        free(mark);
        return NULL;
    }
    if (!mark)
        return NULL;
    *mark = (struct mark){.owner = owner, .context = timeline->id.context, .event = mark->event};

    /* Another thread may have added one for the same owner meanwhile. */
    HOLD(LOCK_TIMELINES);
    if (mark_find(timeline, owner))
        LIST_INSERT_HEAD(&spare_marks, mark, link);
    else
        LIST_INSERT_HEAD(&timeline->marks, mark, link);
    return mark_find(timeline, owner);
}

bool mark_in(CUstream stream, struct timeline *timeline, const void *owner)
{
    struct context_scope scope;

    lock_take(LOCK_TIMELINES);
    struct mark *mark = mark_find(timeline, owner);
    uint64_t ticket = timeline->queued;
    lock_drop(LOCK_TIMELINES);

    bool marked = !context_enter(timeline->id.context, &scope) &&
                  (mark || (mark = add_mark(timeline, owner))) &&
                  !DRIVER(EventRecord, mark->event, stream);
    context_leave(&scope);

    HOLD(LOCK_TIMELINES);
    if (marked && mark->ticket < ticket)
        mark->ticket = ticket;
    return marked;
}

bool timeline_mark(struct timeline *timeline, const void *owner)
{
    return mark_in(timeline->id.handle, timeline, owner);
}

void marks_recycle(struct timeline *timeline)
{
    for (struct mark *mark; (mark = LIST_FIRST(&timeline->marks));) {
        LIST_REMOVE(mark, link);
        LIST_INSERT_HEAD(&spare_marks, mark, link);
    }
}

void timeline_trim(CUcontext context)
{
    for (struct mark *mark; (mark = take_spare_mark(context)); free(mark))
        DRIVER_UNDO(EventDestroy, mark->event);
}

void marks_context_ended(CUcontext context)
{
    for (struct mark *mark; (mark = take_spare_mark(context));)
        free(mark);
}
