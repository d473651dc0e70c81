#include "alloc/next.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>

#include "alloc/arena.h"

static struct allocator real;
static _Atomic(const struct allocator *) current;

static void look_up(void)
{
    int saved_errno = errno;
    real.malloc = dlsym(RTLD_NEXT, "malloc");
    real.calloc = dlsym(RTLD_NEXT, "calloc");
    real.realloc = dlsym(RTLD_NEXT, "realloc");
    real.memalign = dlsym(RTLD_NEXT, "memalign");
    real.aligned_alloc = dlsym(RTLD_NEXT, "aligned_alloc");
    real.posix_memalign = dlsym(RTLD_NEXT, "posix_memalign");
    real.free = dlsym(RTLD_NEXT, "free");
    real.usable_size = dlsym(RTLD_NEXT, "malloc_usable_size");
    errno = saved_errno;
}

const struct allocator *next(void)
{
    const struct allocator *seen = atomic_load_explicit(&current, memory_order_acquire);
    if (seen || !atomic_compare_exchange_strong(&current, &seen, &arena))
        return seen;
    look_up();
    atomic_store_explicit(&current, &real, memory_order_release);
    return &real;
}
