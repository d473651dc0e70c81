#include "board/model/real.h"

#include <dlfcn.h>
#include <stddef.h>

#ifdef __aarch64__
#define FIRST_GLIBC "GLIBC_2.17"
#else
#define FIRST_GLIBC "GLIBC_2.2.5"
#endif

void *real_symbol(const char *name)
{
    /* A preloaded dlsym would answer with its own hooks, which lead back here. */
    void *loader = dlopen("libdl.so.2", RTLD_LAZY);
    void *(*libc_dlsym)(void *, const char *) =
        loader ? dlvsym(loader, "dlsym", FIRST_GLIBC) : NULL;
    void *library = dlopen("libcuda-real.so.1", RTLD_LAZY | RTLD_NOLOAD);
    void *symbol = library && libc_dlsym ? libc_dlsym(library, name) : NULL;
    if (library)
        dlclose(library);
    return symbol;
}
