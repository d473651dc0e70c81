#include "os/pages.h"

#include <errno.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

enum {
    ADVICE_POPULATE_WRITE = 23
}; /* Linux 5.14 */

size_t page_size(void)
{
    static size_t size;

    if (!LOAD(size))
        STORE(size, getauxval(AT_PAGESZ));
    return LOAD(size);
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

bool pages_advise(uintptr_t start, uintptr_t end, int advice)
{
    return !madvise((void *)page_down(start), page_up(end) - page_down(start), advice);
}

void pages_populate(uintptr_t start, size_t size)
{
    pages_advise(start, start + size, ADVICE_POPULATE_WRITE);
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
