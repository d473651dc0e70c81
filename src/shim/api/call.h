/*
 * One intercepted call, as a handler sees it. A handler gets pointers to the arguments that it may
 * rewrite, and forwarding makes the program's own call with whatever they hold by then. So one
 * handler serves every signature of its kind. A call lives on its thread's stack.
 */
#ifndef PINSHIM_API_CALL_H
#define PINSHIM_API_CALL_H

#include "os/lock.h"
#include "shim/order/work.h"
#include "shim/registry/registry.h"

#include <string.h>

struct call {
    void *real;
    void *arguments;
    CUresult (*invoke)(void *real, const void *arguments);
    bool per_thread; /* it is a _ptds or _ptsz form */
};

/*
 * Whether this thread is in a handler. What a handler forwards may come back through another
 * preload or a driver that wraps another, and must then not be handled twice.
 */
extern THREAD_LOCAL bool call_inside;

/* A nested call may also come from a signal handler's exit, which never returns to this one. */
static inline bool call_is_nested(void)
{
    if (call_inside)
        lock_strand_held();
    return call_inside;
}

static inline CUresult call_forward(const struct call *call)
{
    return call->invoke(call->real, call->arguments);
}

static inline CUresult call_forward_untyped(void *call)
{
    return call_forward(call);
}

static inline struct original call_original(struct call *call)
{
    return (struct original){call_forward_untyped, call};
}

/* The stream that a handle stands for in this call; never NULL. */
static inline CUstream call_stream(const struct call *call, CUstream handle)
{
    if (handle)
        return handle;
    return call->per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
}

/* call_forward, as a work_fn. */
CUresult call_forward_as_work(struct work *work, void *call);
/* Makes the call as it is, as work of that kind. */
CUresult call_queue(struct call *call, CUstream stream, enum work_kind kind);

/* Address arguments are pointers in some calls and integers in others. */
static inline uintptr_t address_in(const void *argument)
{
    uintptr_t address;

    memcpy(&address, argument, sizeof address);
    return address;
}

static inline void set_address(void *argument, uintptr_t address)
{
    memcpy(argument, &address, sizeof address);
}

#endif
