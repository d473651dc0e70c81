/* Advice about pages whose meaning the shim has changed. */
#include "os/pages.h"
#include "os/symbols.h"
#include "shim/alias/alias.h"
#include "shim/interpose/hooks.h"
#include "util/page_mark.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>

/* This advice erases the pages' mark, and they would then be taken for new memory. */
static void give_up_mark(void *start, size_t size, int advice)
{
    int saved = errno;

    if (advice == MADV_NORMAL || advice == MADV_RANDOM)
        page_mark_clear((uintptr_t)start, page_up(size));
    errno = saved;
}

EXPORTED int posix_madvise(void *addr, size_t len, int advice)
{
    give_up_mark(addr, len, advice);
    return NEXT(posix_madvise)(addr, len, advice);
}

EXPORTED ssize_t vmsplice(int fdout, const struct iovec *iov, size_t count, unsigned flags)
{
    block_note_splice();
    return NEXT(vmsplice)(fdout, iov, count, flags);
}

/* Allocators trust MADV_DONTNEED to give zeros, also in an alias. */
EXPORTED int madvise(void *addr, size_t len, int advice)
{
    give_up_mark(addr, len, advice);

    int result = NEXT(madvise)(addr, len, advice);
    if (!result && advice == MADV_DONTNEED) {
        int saved = errno;
        alias_discard((uintptr_t)addr, (uintptr_t)addr + len);
        errno = saved;
    }
    return result;
}
