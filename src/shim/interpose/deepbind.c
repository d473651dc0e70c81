#include "shim/interpose/deepbind.h"

#include "os/fault.h"
#include "os/symbols.h"
#include "shim/interpose/hooks.h"
#include "util/log.h"

#include <errno.h>

/* Every library that a C compiler has linked, the driver too, binds this name while it loads. */
#define BOUND_AT_EVERY_LOAD "__cxa_finalize"

static atomic_bool libc_is_redirected, unreached;

static bool redirect(const void *real, const char *name, const void *target, bool by_resolver)
{
    if (!real || symbols_redirect(real, name, target, by_resolver))
        return true;
    unreached = true;
    LOG_ONCE(LOG_ERROR,
             "a library that is opened with RTLD_DEEPBIND may miss the shim, and then get wrong "
             "data in the program's ranges: a symbol table cannot be changed (%m)");
    return false;
}

static bool redirect_hook(enum hook hook, void *real)
{
    return real &&
           redirect(real, hook_name(hook)->symbol, hook_wrap(hook, BY_SYMBOL_TABLE, real), false);
}

/* The driver and every shared runtime, as far as they are loaded. */
static void redirect_cuda(void)
{
    /* Every driver has this call. It goes last, and so shows that the others are done. */
    const enum hook last = HOOK_cuMemHostUnregister;
    const void *in_driver = driver_symbol(hook_name(last)->symbol);
    bool is_new_driver =
        in_driver && in_driver == symbols_unredirected(DRIVER_LIBRARY, hook_name(last)->symbol);

    for (size_t i = 1; i <= HOOK_COUNT; i++) {
        enum hook hook = (last + i) % HOOK_COUNT;
        const struct hook_name *name = hook_name(hook);
        if (name->version && is_new_driver)
            redirect_hook(hook, driver_symbol(name->symbol));
        while (!name->version && !unreached &&
               redirect_hook(hook, symbols_unredirected("libcudart", name->symbol)))
            continue;
    }
}

/*
 * A library that is linked to the driver loads it and binds to it within one dlopen. The loader
 * binds a library's dependencies first, and calls this resolver for each, so it runs in between.
 */
static void *library_is_loading(void)
{
    int saved = errno;

    redirect_cuda();
    errno = saved;
    return symbols_in_library("libc.so", BOUND_AT_EVERY_LOAD);
}

static void redirect_in_libc(const char *name, void *export)
{
    /* Before glibc 2.34 it comes in parts, and two of them may have the same name. */
    void *parts[] = {symbols_in_library("libc.so", name), symbols_in_library("libdl.so", name),
                     symbols_in_library("libpthread.so", name)};
    void *next = symbols_next_at_start(name);

    /* If another preload stands between, it would find our export in libc, and loop. */
    if (next == parts[0] || next == parts[1] || next == parts[2])
        for (size_t i = 0; i < COUNT_OF(parts); i++)
            redirect(parts[i], name, export, false);
}

static void redirect_libc(void)
{
    static const char *const names[] = {
        "dlsym",       "dlclose",       "fork",       "madvise",     "posix_madvise",
        "sigaction",   "__sigaction",   "signal",     "bsd_signal",  "ssignal",
        "sysv_signal", "__sysv_signal", "sigignore",  "sigset",      "pthread_sigmask",
        "sigprocmask", "sigblock",      "sigsetmask", "sighold",     "sigsuspend",
        "siglongjmp",  "__longjmp_chk", "setcontext", "swapcontext", "vmsplice",
    };

    for (size_t i = 0; i < COUNT_OF(names); i++)
        redirect_in_libc(names[i], symbols_beside((void *)redirect_libc, names[i]));
    redirect(symbols_in_library("libc.so", BOUND_AT_EVERY_LOAD), BOUND_AT_EVERY_LOAD,
             (void *)library_is_loading, true);
    libc_is_redirected = true;
}

void deepbind_prepare(void)
{
    int saved = errno;

    if (!libc_is_redirected && settings_peek().proxy)
        redirect_libc();
    if (libc_is_redirected) {
        redirect_cuda();
    } else {
        unreached = true;
        fault_mask_is_hidden();
    }
    errno = saved;
}

bool deepbind_is_unreached(void)
{
    return unreached;
}
