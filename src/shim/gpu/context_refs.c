#include "shim/gpu/context_refs.h"

#include "os/lifecycle.h"
#include "os/lock.h"

#include <stdlib.h>
#include <sys/queue.h>

struct known {
    LIST_ENTRY(known) link;
    CUcontext context;
    CUdevice device;
    bool primary;
    unsigned refs;
};

NOT_INHERITED static LIST_HEAD(, known) contexts;

static struct known *find(CUcontext context)
{
    struct known *known;

    LIST_FOREACH (known, &contexts, link)
        if (known->context == context)
            break;
    return known;
}

void context_ref_taken(CUcontext context, CUdevice device, bool primary)
{
    HOLD(LOCK_CONTEXTS);
    struct known *known = find(context);

    if (!known && (known = malloc(sizeof *known))) {
        *known = (struct known){.context = context, .device = device, .primary = primary};
        LIST_INSERT_HEAD(&contexts, known, link);
    }
    if (known)
        known->refs++;
}

bool context_ref_dropped(CUcontext context)
{
    HOLD(LOCK_CONTEXTS);
    struct known *known = find(context);

    return known && known->refs && --known->refs;
}

void context_refs_ended(CUcontext context)
{
    HOLD(LOCK_CONTEXTS);

    for (struct known *known = LIST_FIRST(&contexts), *next; known; known = next) {
        next = LIST_NEXT(known, link);
        /* References can outlast a reset. Counting too many would hide the next end. */
        if (!context || known->context == context) {
            LIST_REMOVE(known, link);
            free(known);
        }
    }
}

bool context_primary_is_active(CUdevice device)
{
    unsigned flags;
    int active = 0;

    return !DRIVER(DevicePrimaryCtxGetState, device, &flags, &active) && active;
}

CUcontext context_known_primary(CUdevice device)
{
    const struct known *known;
    HOLD(LOCK_CONTEXTS);

    LIST_FOREACH (known, &contexts, link)
        if (known->primary && known->device == device)
            return known->context;
    return NULL;
}

CUcontext context_primary(CUdevice device)
{
    if (!context_primary_is_active(device))
        return NULL;

    CUcontext context = context_known_primary(device);
    if (!context && !DRIVER(DevicePrimaryCtxRetain, &context, device))
        DRIVER_UNDO(DevicePrimaryCtxRelease, device);
    return context;
}
