/* Allocators trust MADV_DONTNEED to give zeros, also where an alias has outlived its range. */
#include "os/symbols.h"
#include "shim/alias/alias.h"
#include "shim/interpose/hooks.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/mman.h>

typedef int madvise_fn(void *addr, size_t len, int advice);

EXPORTED int madvise(void *addr, size_t len, int advice)
{
    static madvise_fn *_Atomic next;

    if (!next)
        next = (madvise_fn *)symbols_next("madvise").address;

    int result = atomic_load(&next)(addr, len, advice);
    if (!result && advice == MADV_DONTNEED) {
        int saved = errno;
        alias_discard((uintptr_t)addr, (uintptr_t)addr + len);
        errno = saved;
    }
    return result;
}
