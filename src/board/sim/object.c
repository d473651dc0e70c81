#include "board/sim/object.h"

#include <stdlib.h>

#include "board/sim/context.h"

static struct span_set handles[OBJECT_KINDS];
static struct object_list without_context;

static struct object_list *list_of(CUcontext context)
{
    return context ? &context->objects : &without_context;
}

void *object_new(enum object_kind kind, size_t size, CUcontext context, void (*finish)(void *))
{
    struct object *object = calloc(1, size);
    if (!object)
        return NULL;
    *object = (struct object){.handle = {(uintptr_t)object, 1},
                              .kind = kind,
                              .context = context,
                              .finish = finish,
                              .references = 1};
    if (!span_add(&handles[kind], &object->handle)) {
        free(object);
        return NULL;
    }
    LIST_INSERT_HEAD(list_of(context), object, link);
    return object;
}

void *object_find(const void *handle, enum object_kind kind)
{
    return span_find(&handles[kind], (uintptr_t)handle, 1);
}

void object_destroy(void *self)
{
    struct object *object = self;
    if (!object_find(object, object->kind))
        return;
    span_remove(&handles[object->kind], &object->handle);
    LIST_REMOVE(object, link);
    if (object->withdraw)
        object->withdraw(object);
    object_release(object);
}

CUresult object_destroy_handle(void *handle, enum object_kind kind, CUresult error)
{
    if (!object_find(handle, kind))
        return error;
    object_destroy(handle);
    return CUDA_SUCCESS;
}

void object_retain(void *self)
{
    ((struct object *)self)->references++;
}

void object_release(void *self)
{
    struct object *object = self;
    if (--object->references > 0)
        return;
    if (object->finish)
        object->finish(object);
    free(object);
}

void object_destroy_all(CUcontext context)
{
    struct object_list *list = list_of(context);
    while (!LIST_EMPTY(list))
        object_destroy(LIST_FIRST(list)); // NOLINT(clang-analyzer-unix.Malloc): it unlinks first
}

size_t object_count(enum object_kind kind)
{
    return handles[kind].count;
}
