/*
 * What dlsym does about the names of hooks, and lookups of our own through the loader.
 * Foreign names take no lock and no allocation, and work before any constructor has run.
 */
#include "os/symbols.h"
#include "report/report.h"
#include "shim/interpose/hooks.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>

/* The oldest version on each architecture, which every later glibc keeps. */
#if defined(__aarch64__)
#define GLIBC_BASELINE "GLIBC_2.17"
#else
#define GLIBC_BASELINE "GLIBC_2.2.5"
#endif

/* A sanitizer calls dlsym while it starts, before instrumented code can run. */
#if defined(__clang__) && __clang_major__ >= 14
#define EARLY __attribute__((disable_sanitizer_instrumentation)) UNCHECKED
#else
#define EARLY UNCHECKED
#endif

typedef void *dlsym_fn(void *handle, const char *name);

struct verdict {
    dlsym_fn *jump;
    void *answer;
};

dlsym_fn *_Atomic dlsym_next; /* another preload's, or libc's */
struct verdict dlsym_decide(void *handle, const char *name, const void *caller);

static dlsym_fn *_Atomic libc_dlsym;

EARLY static void find_dlsym(void)
{
    dlsym_fn *libc = (dlsym_fn *)dlvsym(RTLD_NEXT, "dlsym", GLIBC_BASELINE);
    dlsym_fn *next = (dlsym_fn *)libc(RTLD_NEXT, "dlsym");

    libc_dlsym = libc;
    dlsym_next = next ? next : libc;
}

static void *dlsym_in_libc(void *handle, const char *name)
{
    if (!libc_dlsym)
        find_dlsym();

    /* Not a tail call: RTLD_NEXT must count from this library. */
    dlsym_fn *libc = libc_dlsym;
    void *volatile found = libc(handle, name);
    return found;
}

static bool is_ours(const void *address)
{
    return address && symbols_rank(address) == symbols_rank((void *)is_ours);
}

/* The proxy's names resolve to our entry points, each with the driver's function behind it. */
static bool is_from_proxy(const void *found, const char *name)
{
    return found == hook_entry(hook_by_symbol(name), BY_DLSYM);
}

/* Repeats a failed lookup, for its message. The proxy gives NULL with none, so this adds one. */
static struct verdict failure(void *handle, const char *name)
{
    char absent[sizeof(struct hook_name) + 32];

    dlsym_in_libc(handle, name);
    snprintf(absent, sizeof absent, dlerror() ? "%s" : "%s (not in the driver)", name);
    return (struct verdict){NULL, dlsym_in_libc(handle, absent)};
}

/* The global scope comes first, then the libraries that the caller's own was opened with. */
void *dlsym_behind_us(const char *name, const void *caller)
{
    void *real = dlsym_in_libc(RTLD_NEXT, name);
    Dl_info info;

    if (!real && symbols_rank(caller) > 0 && dladdr(caller, &info)) {
        void *library = dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
        real = library ? dlsym_in_libc(library, name) : NULL;
        if (library)
            dlclose_in_libc(library);
    }
    dlerror();
    return is_ours(real) && !is_from_proxy(real, name) ? NULL : real;
}

/* Our export stands for a name only if something behind it has the name too. */
static struct verdict instead_of_export(void *export, enum hook hook, const void *caller)
{
    const char *name = hook_name(hook)->symbol;
    void *real = dlsym_behind_us(name, caller);

    if (!real)
        return failure(RTLD_NEXT, name);
    return (struct verdict){NULL,
                            hook_name(hook)->version ? export : hook_wrap(hook, BY_DLSYM, real)};
}

static struct verdict look_up(void *handle, const char *name, const void *caller)
{
    struct verdict pass = {dlsym_next, NULL};
    enum hook hook = hook_by_symbol(name);

    if (!strcmp(name, "cuInit") && driver_symbol(name))
        report_met_driver();
    if (hook == HOOK_COUNT)
        return pass;
    /* A library after ours that asks for the next definition wants the real one. */
    if (handle == RTLD_NEXT && symbols_rank(caller) > symbols_rank((void *)look_up))
        return pass;

    void *found = dlsym_in_libc(handle == RTLD_NEXT ? RTLD_DEFAULT : handle, name);
    if (!found && !dlerror())
        return failure(handle, name);
    if (is_from_proxy(found, name))
        return pass;
    if (is_ours(found))
        return instead_of_export(found, hook, caller);
    if (!found || handle == RTLD_NEXT || handle == RTLD_DEFAULT)
        return pass;

    /* Another library may use the name, and a model of a board looks up the driver under it. */
    if (hook_name(hook)->version ? found != driver_symbol(name)
                                 : !symbols_beside(found, "cudaGetLastError"))
        return pass;
    void *volatile real = pass.jump(handle, name);
    return (struct verdict){NULL, real ? hook_wrap(hook, BY_DLSYM, real) : NULL};
}

__attribute__((noinline)) static struct verdict look_up_quietly(void *handle, const char *name,
                                                                const void *caller)
{
    int saved = errno;
    struct verdict verdict = look_up(handle, name, caller);

    errno = saved;
    return verdict;
}

EARLY struct verdict dlsym_decide(void *handle, const char *name, const void *caller)
{
    if (!dlsym_next)
        find_dlsym();
    if (name[0] == 'c' && name[1] == 'u' && ((name[2] >= 'A' && name[2] <= 'Z') || name[2] == 'd'))
        return look_up_quietly(handle, name, caller);
    return (struct verdict){dlsym_next, NULL};
}
