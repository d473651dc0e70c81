/*
 * Somebody else's preload, which finds what it wraps with RTLD_NEXT. Two builds of it go on either
 * side of the shim. If the shim changed dlsym's caller, one would find itself and never return.
 */
#include "shim/gpu/abi.h"

#include <dlfcn.h>
#include <stdbool.h>

/* Appends this build's digit to those of the interposers after it. */
int interposer_chain(void)
{
    int (*next)(void) = dlsym(RTLD_NEXT, "interposer_chain");
    return (next && next != interposer_chain ? next() * 10 : 0) + FAKE_BUILD;
}

#define PASTE(name, build) name##build
#define PER_BUILD(name, build) PASTE(name, build)

int PER_BUILD(interposer_uploads_, FAKE_BUILD);

CUresult cuMemcpyHtoD_v2(CUdeviceptr destination, const void *source, size_t size)
{
    CUresult (*next)(CUdeviceptr, const void *, size_t) = dlsym(RTLD_NEXT, "cuMemcpyHtoD_v2");
    if (++PER_BUILD(interposer_uploads_, FAKE_BUILD) > 100 || !next)
        return CUDA_ERROR_UNKNOWN;
    return next(destination, source, size);
}

/* A sanitizer brings its own allocator, which must stay first. */
#if FAKE_BUILD == 2 && !SANITIZED
int interposer_allocations_in_dlsym;

/* Looks the real one up every time, the first of them before any constructor has run. */
void *malloc(size_t size)
{
    static __thread __attribute__((tls_model("initial-exec"))) volatile bool inside;
    static void *(*next)(size_t);
    if (inside) {
        interposer_allocations_in_dlsym++;
        return next ? next(size) : NULL;
    }
    inside = true;
    next = dlsym(RTLD_NEXT, "malloc");
    inside = false;
    return next(size);
}
#endif
