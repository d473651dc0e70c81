#include "board/common/old_kernel.h"

#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "board/common/pinned.h"
#include "board/common/profile.h"
#include "board/common/redirect.h"
#include "board/common/util.h"
#include "board/common/vma.h"

#define ZONE (2 * MIB)
#define GET_SEALS 1034

/* A call that changes an attribute of a range, as mprotect and madvise do. */
typedef int change_fn(void *start, size_t size, int value);
typedef void *mmap_fn(void *start, size_t size, int protection, int flags, int file, off_t offset);
typedef void *mremap_fn(void *from, size_t old_size, size_t size, int flags, ...);

static change_fn *next_mprotect, *next_madvise;
static mmap_fn *next_mmap;
static mremap_fn *next_mremap;
static long (*next_syscall)(long number, ...);

/* Where pinned memory has ever been, hashed, so that calls on other memory need not ask /proc. */
static atomic_bool zones[1 << 16];

static void zones_mark(uintptr_t start, size_t size)
{
    for (uintptr_t zone = start / ZONE; zone <= (start + size - 1) / ZONE; zone++)
        zones[zone % COUNT_OF(zones)] = true;
}

static bool is_pinned(const struct vma *vma)
{
    return strcmp(vma->name, "/memfd:" PINNED_MEMFD_NAME " (deleted)") == 0;
}

static bool find_pinned(uintptr_t address, struct vma *vma)
{
    return zones[address / ZONE % COUNT_OF(zones)] && vma_find(address, vma) && is_pinned(vma);
}

/*
 * VMAs merge only if their advice is equal, and of three kinds one differs from both neighbours.
 * Those three come last, since they erase the shim's page mark, which nvmap's mappings would keep.
 */
static void keep_apart(uintptr_t start, size_t size)
{
    static const int kinds[] = {MADV_NOHUGEPAGE, MADV_HUGEPAGE, MADV_RANDOM, MADV_SEQUENTIAL,
                                MADV_NORMAL};
    struct vma vma;

    zones_mark(start, size);
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (!vma_find(start, &vma) || vma.end - vma.start == round_up(size, page_size()))
            return;
        next_syscall(SYS_madvise, start, size, kinds[i]);
    }
}

/* Much cheaper than asking /proc, and a real driver maps its device often. */
static bool is_memfd(int file)
{
    int saved = errno;
    bool has_seals = next_syscall(SYS_fcntl, file, GET_SEALS) >= 0;
    errno = saved;
    return has_seals;
}

static void *strict_mmap_by(mmap_fn *map, void *start, size_t size, int protection, int flags,
                            int file, off_t offset)
{
    void *pages = map(start, size, protection, flags, file, offset);
    struct vma vma;

    if (pages == MAP_FAILED || (flags & MAP_ANONYMOUS) || !(flags & MAP_SHARED) ||
        !is_memfd(file) || !vma_find((uintptr_t)pages, &vma) || !is_pinned(&vma))
        return pages;
    if (board.alias != ALIAS_MREMAP) {
        next_syscall(SYS_madvise, pages, size, MADV_DONTFORK);
        next_syscall(SYS_madvise, pages, size, MADV_DONTDUMP);
    }
    keep_apart((uintptr_t)pages, size);
    return pages;
}

/* Changes pinned VMAs one at a time, as each may have to be parted from its neighbours again. */
static int strict_change_by(change_fn *change, void *start, size_t size, int value)
{
    uintptr_t at = (uintptr_t)start, end = at + size;
    struct vma vma;

    while (at < end && find_pinned(at, &vma)) {
        size_t piece = smaller(end, vma.end) - at;
        if (change((void *)at, piece, value) != 0)
            return -1;
        keep_apart(at, piece);
        at += piece;
    }
    return size && at == end ? 0 : change((void *)at, end - at, value);
}

static bool advice_sets_flags(int advice)
{
    return advice == MADV_NORMAL || advice == MADV_RANDOM || advice == MADV_SEQUENTIAL ||
           advice == MADV_DONTFORK || advice == MADV_DOFORK || advice == MADV_DONTDUMP ||
           advice == MADV_DODUMP || advice == MADV_HUGEPAGE || advice == MADV_NOHUGEPAGE;
}

static int strict_madvise_by(change_fn *advise, void *start, size_t size, int advice)
{
    return advice_sets_flags(advice) ? strict_change_by(advise, start, size, advice)
                                     : advise(start, size, advice);
}

/* All that Linux 4.9 checks before it unmaps the destination. */
static bool is_well_formed(uintptr_t from, size_t old_size, size_t size, int flags, uintptr_t to)
{
    if ((flags & ~(MREMAP_MAYMOVE | MREMAP_FIXED)) || flags == MREMAP_FIXED || from % page_size() ||
        !size)
        return false;
    return !(flags & MREMAP_FIXED) ||
           (to % page_size() == 0 && (from + old_size <= to || to + size <= from));
}

static void *strict_mremap_by(mremap_fn *remap, void *from, size_t old_size, size_t size, int flags,
                              void *to)
{
    uintptr_t start = (uintptr_t)from;
    void *moved = MAP_FAILED;
    struct vma vma;

    old_size = round_up(old_size, page_size());
    size = round_up(size, page_size());
    if (!is_well_formed(start, old_size, size, flags, (uintptr_t)to)) {
        errno = EINVAL;
        return MAP_FAILED;
    }
    bool fixed = flags & MREMAP_FIXED;
    /* Every kernel refuses to grow what spans two mappings, so that needs no look at /proc. */
    bool known = fixed ? vma_find(start, &vma) : size > old_size && find_pinned(start, &vma);
    bool pinned = known && is_pinned(&vma);
    if ((known && smaller(old_size, size) > vma.end - start) ||
        (pinned && size > old_size && board.alias != ALIAS_MREMAP))
        errno = EFAULT;
    else
        moved = remap(from, old_size, size, flags, to);

    if (moved != MAP_FAILED && pinned)
        keep_apart((uintptr_t)moved, size);
    if (moved == MAP_FAILED && fixed) {
        int refusal = errno;
        munmap(to, size);
        errno = refusal;
    }
    return moved;
}

static void *strict_mmap(void *start, size_t size, int protection, int flags, int file,
                         off_t offset)
{
    return strict_mmap_by(next_mmap, start, size, protection, flags, file, offset);
}

static int strict_mprotect(void *start, size_t size, int protection)
{
    return strict_change_by(next_mprotect, start, size, protection);
}

static int strict_madvise(void *start, size_t size, int advice)
{
    return strict_madvise_by(next_madvise, start, size, advice);
}

static void *strict_mremap(void *from, size_t old_size, size_t size, int flags, void *to)
{
    return strict_mremap_by(next_mremap, from, old_size, size, flags,
                            flags & MREMAP_FIXED ? to : NULL);
}

static void *raw_mmap(void *start, size_t size, int protection, int flags, int file, off_t offset)
{
    return (void *)next_syscall(SYS_mmap, start, size, (long)protection, (long)flags, (long)file,
                                offset);
}

static int raw_mprotect(void *start, size_t size, int protection)
{
    return (int)next_syscall(SYS_mprotect, start, size, (long)protection);
}

static int raw_madvise(void *start, size_t size, int advice)
{
    return (int)next_syscall(SYS_madvise, start, size, (long)advice);
}

static void *raw_mremap(void *from, size_t old_size, size_t size, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    void *to = va_arg(rest, void *);
    va_end(rest);
    return (void *)next_syscall(SYS_mremap, from, old_size, size, (long)flags, to);
}

/* Both of our processors pass a variadic call's integers as they pass named ones. */
__attribute__((no_sanitize_thread)) static long strict_syscall(long number, void *start,
                                                               size_t size, long third, long fourth,
                                                               long fifth, long sixth)
{
    switch (number) {
    case SYS_mmap:
        return (long)strict_mmap_by(raw_mmap, start, size, (int)third, (int)fourth, (int)fifth,
                                    sixth);
    case SYS_mprotect:
        return strict_change_by(raw_mprotect, start, size, (int)third);
    case SYS_madvise:
        return strict_madvise_by(raw_madvise, start, size, (int)third);
    case SYS_mremap:
        return (long)strict_mremap_by(raw_mremap, start, size, (size_t)third, (int)fourth,
                                      (void *)fifth);
    default:
        return next_syscall(number, start, size, third, fourth, fifth, sixth);
    }
}

void old_kernel_imitate(void)
{
    redirect("syscall", strict_syscall, (void **)&next_syscall);
    redirect("mprotect", strict_mprotect, (void **)&next_mprotect);
    redirect("madvise", strict_madvise, (void **)&next_madvise);
    redirect("mremap", strict_mremap, (void **)&next_mremap);
    redirect("mmap", strict_mmap, (void **)&next_mmap);
    /* In libc this is the same function, but not in a sanitizer. */
    redirect("mmap64", strict_mmap, NULL);
}
