/* Handles: which are valid, of what kind, and whose they are. Guarded by sim_lock. */
#ifndef PINSHIM_BOARD_SIM_OBJECT_H
#define PINSHIM_BOARD_SIM_OBJECT_H

#include <sys/queue.h>

#include "board/common/span.h"
#include "board/sim/call.h"

enum object_kind {
    OBJECT_CONTEXT,
    OBJECT_STREAM,
    OBJECT_DEFAULT_STREAM,
    OBJECT_EVENT,
    OBJECT_REGION,
    OBJECT_ARRAY,
    OBJECT_TEXTURE,
    OBJECT_MODULE,
    OBJECT_GRAPH,
    OBJECT_NODE,
    OBJECT_EXEC,
    OBJECT_KINDS,
};

/* The first member of whatever a handle points to. */
struct object {
    struct span handle;
    enum object_kind kind;
    CUcontext context; /* it ends with this context; NULL if it has none */
    LIST_ENTRY(object) link;
    void (*withdraw)(void *self); /* optional: runs when the handle ends */
    void (*finish)(void *self);   /* optional: releases what it holds, but not itself */
    unsigned references;
};

LIST_HEAD(object_list, object);

/* A zeroed object of `size` bytes, or NULL. */
void *object_new(enum object_kind kind, size_t size, CUcontext context, void (*finish)(void *));

/* The object behind a handle, or NULL if it is not a live one of that kind. */
void *object_find(const void *handle, enum object_kind kind);

/* Ends the handle. The object lasts until the last object_release. */
void object_destroy(void *self);

/* The same for a handle from the program. Gives `error` if it is not valid. */
CUresult object_destroy_handle(void *handle, enum object_kind kind, CUresult error);

void object_retain(void *self);
void object_release(void *self);

/* Destroys what belongs to a context, or for NULL to none, newest first. */
void object_destroy_all(CUcontext context);

size_t object_count(enum object_kind kind);

#endif
