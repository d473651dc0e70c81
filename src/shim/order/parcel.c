#include "shim/order/parcel.h"

#include "os/basics.h"
#include "os/lifecycle.h"
#include "os/lock.h"

#include <stdlib.h>
#include <sys/queue.h>

struct parcel {
    LIST_ENTRY(parcel) link;
    uint64_t contents[];
};

NOT_INHERITED static LIST_HEAD(, parcel) parcels;

void *parcel_new(size_t size)
{
    struct parcel *parcel = malloc(sizeof *parcel + size);

    if (!parcel)
        return NULL;

    HOLD(LOCK_PARCELS);
    LIST_INSERT_HEAD(&parcels, parcel, link);
    return parcel->contents;
}

void parcel_free(void *contents)
{
    struct parcel *parcel = CONTAINER_OF(contents, struct parcel, contents);

    if (!lock_take_unless_stranded(LOCK_PARCELS))
        return;
    LIST_REMOVE(parcel, link);
    lock_drop(LOCK_PARCELS);
    free(parcel);
}
