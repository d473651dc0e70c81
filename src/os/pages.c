#include "os/pages.h"

#include "os/bare_call.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

enum {
    WORD = sizeof(uint64_t),
    ADVICE_POPULATE_WRITE = 23 /* Linux 5.14 */
};

size_t page_size(void)
{
    static atomic_size_t size;

    if (!size)
        size = getauxval(AT_PAGESZ);
    return size;
}

uintptr_t pages_map(size_t size, int protection)
{
    void *pages = mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    return pages == MAP_FAILED ? 0 : (uintptr_t)pages;
}

void pages_unmap(uintptr_t start, size_t size)
{
    if (start && size)
        munmap((void *)start, size);
}

bool pages_move(uintptr_t from, uintptr_t to, size_t size)
{
    return mremap((void *)from, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, to) != MAP_FAILED;
}

bool pages_install(uintptr_t to, uintptr_t from, size_t size, int protection)
{
    if (!pages_move(from, to, size)) {
        if (mmap((void *)to, size, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) ==
            MAP_FAILED)
            return false;
        pages_copy(to, from, size);
        pages_unmap(from, size);
    }
    if (protection != READ_WRITE)
        mprotect((void *)to, size, protection);
    return true;
}

bool pages_advise(uintptr_t start, uintptr_t end, int advice)
{
    return !madvise((void *)page_down(start), page_up(end) - page_down(start), advice);
}

bool pages_populate(uintptr_t start, size_t size)
{
    return pages_advise(start, start + size, ADVICE_POPULATE_WRITE);
}

bool pages_are_mapped(uintptr_t start, uintptr_t end)
{
    return !msync((void *)page_down(start), end - page_down(start), MS_ASYNC) || errno != ENOMEM;
}

UNCHECKED void pages_copy(uintptr_t to, uintptr_t from, size_t size)
{
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) || defined(PINSHIM_SANITIZED)
    size_t done = 0;
    for (; !((to | from) % sizeof(long)) && size - done >= sizeof(long); done += sizeof(long))
        *(volatile long *)(to + done) = *(const volatile long *)(from + done);
    for (; done < size; done++)
        *(volatile char *)(to + done) = *(const volatile char *)(from + done);
#else
    memcpy((void *)to, (const void *)from, size);
#endif
}

UNCHECKED bool pages_are_equal(uintptr_t one, uintptr_t other, size_t size)
{
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) || defined(PINSHIM_SANITIZED)
    while (size && *(const volatile char *)one++ == *(const volatile char *)other++)
        size--;
    return !size;
#else
    return !memcmp((const void *)one, (const void *)other, size);
#endif
}

UNCHECKED void pages_zero(uintptr_t start, size_t size)
{
    for (size_t done = 0; done < size; done += sizeof(long))
        *(volatile long *)(start + done) = 0;
}

/* The kernel reads the mask before it rejects the command, and no filter forbids this call. */
bool pages_are_readable(uintptr_t start, size_t size)
{
    for (size_t at = 0; at < size + start % page_size(); at += page_size())
        if (bare_call(SYS_rt_sigprocmask, -1, (long)(page_down(start) + at), 0, WORD) != -EINVAL)
            return false;
    return true;
}

bool pages_peek(void *to, uintptr_t from, size_t size)
{
    if (!pages_are_readable(from, size))
        return false;
    pages_copy((uintptr_t)to, from, size);
    return true;
}

/* The kernel tries the first and the last word, by storing our signal mask there. */
bool pages_poke(uintptr_t to, const void *from, size_t size)
{
    if (bare_call(SYS_rt_sigprocmask, SIG_BLOCK, 0, (long)(to + size - WORD), WORD) ||
        bare_call(SYS_rt_sigprocmask, SIG_BLOCK, 0, (long)to, WORD))
        return false;
    pages_copy(to, (uintptr_t)from, size);
    return true;
}
