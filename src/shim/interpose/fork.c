/*
 * Runs the shim's fork handlers innermost: last before the fork and first after it, so that every
 * other handler sees the program's memory whole.
 */
#include "alloc/for_shim.h"
#include "os/lifecycle.h"
#include "os/pages.h"
#include "os/symbols.h"
#include "shim/alias/alias.h"
#include "shim/interpose/hooks.h"
#include "util/size.h"

#include <errno.h>
#include <ucontext.h>
#include <unistd.h>

#define SIDE_STACK MIB

typedef void handler_fn(void);
typedef int register_fn(handler_fn *prepare, handler_fn *parent, handler_fn *child, void *library);

static void before_fork(void)
{
    lifecycle_fork(FORK_PREPARE);
}

static void in_parent(void)
{
    lifecycle_fork(FORK_PARENT);
}

static void in_child(void)
{
    lifecycle_fork(FORK_CHILD);
}

EXPORTED register_fn __register_atfork;

__attribute__((constructor)) EARLY static void register_ours(void)
{
    static bool done;

    if (!done)
        done = !NEXT(__register_atfork)(before_fork, in_parent, in_child, NULL);
}

void __tsan_init(void) __attribute__((weak));

/*
 * What pthread_atfork calls. Other libraries' constructors run before ours. ThreadSanitizer's
 * handlers, which are the first to be set, lock it up, so nothing may run inside them.
 */
EARLY int __register_atfork(handler_fn *prepare, handler_fn *parent, handler_fn *child,
                            void *library)
{
    static bool called;

    if (called || !__tsan_init)
        register_ours();
    else
        called = true;
    return NEXT(__register_atfork)(prepare, parent, child, library);
}

static THREAD_LOCAL pid_t side_result;

static void fork_on_side_stack(void)
{
    side_result = NEXT(fork)();
}

/* The child's copy of pinned memory is taken before the fork, so a stack there must stay still. */
static pid_t fork_aside(void)
{
    size_t size = SIDE_STACK + 2 * sizeof(ucontext_t);
    uintptr_t stack = pages_map(size, READ_WRITE);

    if (!stack)
        return -1;
    ucontext_t *side = (ucontext_t *)(stack + SIDE_STACK);
    getcontext(side);
    side->uc_stack = (stack_t){.ss_sp = (void *)stack, .ss_size = SIDE_STACK};
    side->uc_link = side + 1;
    makecontext(side, fork_on_side_stack, 0);
    swapcontext(side->uc_link, side);

    int saved = errno;
    pages_unmap(stack, size);
    errno = saved;
    return side_result;
}

EXPORTED pid_t fork(void)
{
    uintptr_t frame = (uintptr_t)__builtin_frame_address(0);
    bool is_pinned = alias_overlaps(frame - 16 * KIB, frame) ||
                     (pinshim_born_pinned && pinshim_born_pinned((void *)frame, 1));

    return is_pinned ? fork_aside() : NEXT(fork)();
}
