/*
 * What dlsym does about the names of hooks, and lookups of our own through the loader.
 * Foreign names take no lock and no allocation, and work before any constructor has run.
 */
#include "os/symbols.h"
#include "shim/interpose/deepbind.h"
#include "shim/interpose/hooks.h"

#include <dlfcn.h>
#include <errno.h>

typedef void *dlsym_fn(void *handle, const char *name);

void *_Atomic dlsym_next; /* another preload's, or libc's */

/* For a hook's name. */
static void *dlsym_in_libc(void *handle, const char *name)
{
    static void *_Atomic in_libc;

    if (!in_libc)
        in_libc = symbols_in_library("libdl.so", "dlsym") ?: symbols_in_library("libc.so", "dlsym");

    return hook_unwrap(hook_by_symbol(name), ((dlsym_fn *)in_libc)(handle, name));
}

static bool is_ours(const void *address)
{
    return address && symbols_rank(address) == symbols_rank((void *)is_ours);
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
            NEXT(dlclose)(library);
    }
    dlerror();
    return is_ours(real) ? NULL : real;
}

/* Our export stands for a name only if something behind it has the name too. */
static struct verdict instead_of_export(void *export, enum hook hook, const void *caller)
{
    const char *name = hook_name(hook)->symbol;
    void *real = dlsym_behind_us(name, caller);

    /* The failed lookup is repeated, for its message. */
    if (!real)
        return (struct verdict){NULL, dlsym_in_libc(RTLD_NEXT, name)};
    return (struct verdict){NULL,
                            hook_name(hook)->version ? export : hook_wrap(hook, BY_DLSYM, real)};
}

static struct verdict look_up(void *handle, const char *name, const void *caller)
{
    struct verdict pass = {dlsym_next, NULL};
    enum hook hook = hook_by_symbol(name);

    if (!strcmp(name, "cuInit") && driver_symbol(name))
        hooks_met_driver();
    if (hook == HOOK_COUNT)
        return pass;
    /* A library after ours that asks for the next definition wants the real one. */
    if (handle == RTLD_NEXT && symbols_rank(caller) > symbols_rank((void *)look_up))
        return pass;

    void *found = dlsym_in_libc(handle == RTLD_NEXT ? RTLD_DEFAULT : handle, name);
    if (is_ours(found))
        return instead_of_export(found, hook, caller);
    if (!found || handle == RTLD_NEXT || handle == RTLD_DEFAULT)
        return pass;

    /* Another library may use the name, and a model of a board looks up the driver under it. */
    if (hook_name(hook)->version ? found != driver_symbol(name)
                                 : !symbols_beside(found, "cudaGetLastError"))
        return pass;
    /* A runtime that makes its copies and launches unseen would lose a rescued range's data. */
    if (!hook_name(hook)->version && deepbind_is_unreached())
        return pass;
    void *real = hook_unwrap(hook, ((dlsym_fn *)pass.jump)(handle, name));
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
    dlsym_next = (void *)NEXT(dlsym);
    if (name[0] == 'c' && name[1] == 'u' && ((name[2] >= 'A' && name[2] <= 'Z') || name[2] == 'd'))
        return look_up_quietly(handle, name, caller);
    return (struct verdict){dlsym_next, NULL};
}
