#include "shim/gpu/capture.h"

#include "os/lifecycle.h"
#include "os/lock.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/queue.h>

struct capture {
    LIST_ENTRY(capture) link;
    struct stream_id id;
};

NOT_INHERITED static LIST_HEAD(, capture) captures;
NOT_INHERITED static atomic_uint capture_count;

bool capture_beginning(struct stream_id id)
{
    struct capture *capture = malloc(sizeof *capture);

    if (!capture)
        return false;
    capture->id = id;

    HOLD(LOCK_CAPTURES);
    LIST_INSERT_HEAD(&captures, capture, link);
    capture_count++;
    return true;
}

static void drop(struct capture *capture)
{
    LIST_REMOVE(capture, link);
    free(capture);
    capture_count--;
}

void capture_ended(struct stream_id id)
{
    struct capture *capture;
    HOLD(LOCK_CAPTURES);

    LIST_FOREACH (capture, &captures, link)
        if (stream_same(capture->id, id))
            break;
    if (capture)
        drop(capture);
}

void capture_context_ended(CUcontext context)
{
    HOLD(LOCK_CAPTURES);

    for (struct capture *capture = LIST_FIRST(&captures), *next; capture; capture = next) {
        next = LIST_NEXT(capture, link);
        if (!context || capture->id.context == context)
            drop(capture);
    }
}

bool capture_any(void)
{
    return capture_count;
}
