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

#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <ucontext.h>
#include <unistd.h>

#define SIDE_STACK MIB
#ifdef __aarch64__
#define REGISTER_VERSION "GLIBC_2.17"
#else
#define REGISTER_VERSION "GLIBC_2.3.2"
#endif

typedef void handler_fn(void);
typedef int register_fn(handler_fn *prepare, handler_fn *parent, handler_fn *child, void *library);
typedef pid_t fork_fn(void);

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

/*
 * Every process runs the constructor, so it touches only pages that the loader has: its code is in
 * one piece, and its strings and variables are initialized data.
 */
static struct {
    char name[20], version[12];
    register_fn *in_libc;
    bool has_ours;
} registrar = {.name = "__register_atfork", .version = REGISTER_VERSION};

/* Not by symbols_next: a sanitizer calls this before it can serve what it intercepts. */
UNCHECKED static int register_in_libc(handler_fn *prepare, handler_fn *parent, handler_fn *child,
                                      void *library)
{
    if (!registrar.in_libc)
        registrar.in_libc = (register_fn *)dlvsym(RTLD_NEXT, registrar.name, registrar.version);
    return registrar.in_libc(prepare, parent, child, library);
}

__attribute__((constructor, flatten)) UNCHECKED static void register_ours(void)
{
    if (!registrar.has_ours)
        registrar.has_ours = !register_in_libc(before_fork, in_parent, in_child, NULL);
}

void __tsan_init(void) __attribute__((weak));

/*
 * What pthread_atfork calls. Other libraries' constructors run before ours. ThreadSanitizer's
 * handlers, which are the first to be set, lock it up, so nothing may run inside them.
 */
EXPORTED register_fn __register_atfork;
UNCHECKED int __register_atfork(handler_fn *prepare, handler_fn *parent, handler_fn *child,
                                void *library)
{
    static bool called;

    if (called || !__tsan_init)
        register_ours();
    else
        called = true;
    return register_in_libc(prepare, parent, child, library);
}

static pid_t fork_in_libc(void)
{
    static fork_fn *_Atomic next;

    if (!next)
        next = (fork_fn *)symbols_next("fork").address;
    return atomic_load(&next)();
}

static THREAD_LOCAL pid_t side_result;

static void fork_on_side_stack(void)
{
    side_result = fork_in_libc();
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

    return is_pinned ? fork_aside() : fork_in_libc();
}
