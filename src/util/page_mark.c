/*
 * No quick call reads a mapping's advice. But the kernel splits or joins mappings where advice
 * changes, so a page has the mark if giving it again leaves the page in one mapping with its
 * neighbour.
 */
#include "util/page_mark.h"

#include "os/lifecycle.h"
#include "os/lock.h"
#include "os/pages.h"
#include "os/vma.h"
#include "util/spanmap.h"

#include <errno.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Each can add two mappings, of the 65,530 that a process may have and a registration reads. */
enum {
    MOST_MARKS = 4096
};

/* A span's value. A mapping of one page cannot be split, so these say how to judge one. */
enum lone_page {
    LONE_IS_USUAL,  /* it passes */
    LONE_IS_NEWS,   /* the range was one longer mapping, so the slow list of mappings decides */
    LONE_IS_LOCKED, /* the range is that page, which was locked too, since msync tells of a lock */
};

NOT_INHERITED static struct spanmap marks;

/* Past the shim's own madvise, which would clear the mark. */
static bool advise(uintptr_t start, uintptr_t end, int advice)
{
    return !syscall(SYS_madvise, start, end - start, (long)advice);
}

static uintptr_t main_stack(void)
{
    return page_down(getauxval(AT_RANDOM));
}

/*
 * Asks for a growth that cannot be had. The error is EFAULT for pages that cross a mapping's end,
 * and for a driver's mapping, which never grows.
 */
static bool is_one_mapping(uintptr_t start, uintptr_t end)
{
    if (end - start >= main_stack())
        return false;
    if (syscall(SYS_mremap, start, end - start, main_stack(), 0L) == -1)
        return errno != EFAULT;
    pages_unmap(end, main_stack() - (end - start));
    return true;
}

static bool is_joined_to_next(uintptr_t page)
{
    return is_one_mapping(page, page + 2 * page_size());
}

static bool is_locked(uintptr_t page)
{
    return syscall(SYS_msync, page, page_size(), (long)MS_INVALIDATE) && errno == EBUSY;
}

/* A wrong no loses data, so any doubt gives yes. */
static bool has_mark(uintptr_t page, enum lone_page lone)
{
    uintptr_t pair = is_joined_to_next(page) ? page : page - page_size();

    /* Each pair is asked twice, since a call that fails looks like a yes. */
    if (!is_joined_to_next(pair) || (pair != page && !is_joined_to_next(pair)))
        return lone == LONE_IS_USUAL || !vma_flag_missing(page, page + page_size(), " sr");
    if (!advise(page, page + page_size(), MADV_SEQUENTIAL) || is_joined_to_next(pair))
        return true;
    if (advise(page, page + page_size(), MADV_NORMAL) && is_joined_to_next(pair))
        return false;
    /* It was another thread that parted the two, as by mprotect. */
    advise(page, page + page_size(), MADV_SEQUENTIAL);
    return true;
}

static uintptr_t first_foreign_page(uintptr_t start, uintptr_t end, enum lone_page lone)
{
    if (is_one_mapping(start, end))
        return has_mark(start, lone) ? end : start;
    if (!is_one_mapping(start, start + page_size()))
        return vma_flag_missing(start, end, " sr") ? start : end;

    uintptr_t middle = page_down(start + (end - start) / 2);
    uintptr_t found = first_foreign_page(start, middle, lone);
    return found < middle ? found : first_foreign_page(middle, end, lone);
}

size_t page_mark_intact(uintptr_t start, size_t size)
{
    uintptr_t first = page_down(start);
    struct span mark;
    DEFER_CANCELLATION();
    HOLD(LOCK_PAGE_MARKS);

    if (!size || !spanmap_find(&marks, start, &mark))
        return size;
    if (mark.value == LONE_IS_LOCKED && is_locked(first))
        return size;

    uintptr_t foreign = first_foreign_page(first, page_up(start + size), mark.value);
    return foreign == first ? 0 : min_size(foreign - start, size);
}

/* libc and os/stacks.c know a stack by its mapping, which must stay whole. */
static bool is_on_stack(uintptr_t page)
{
    uintptr_t frame = page_down((uintptr_t)__builtin_frame_address(0));

    return is_one_mapping(page, main_stack() + page_size()) ||
           (page < (uintptr_t)pthread_self() && is_one_mapping(frame, page + page_size()));
}

void page_mark_set(uintptr_t start, size_t size)
{
    uintptr_t first = page_down(start);
    uintptr_t end = page_up(start + size);

    page_mark_clear(start, size);

    HOLD(LOCK_PAGE_MARKS);
    if (marks.count == MOST_MARKS || is_on_stack(first) || !advise(first, end, MADV_SEQUENTIAL) ||
        !spanmap_insert(&marks, (struct span){start, start + size, LONE_IS_USUAL, NULL}))
        return;
    if (end - first > page_size() && is_one_mapping(first, end))
        spanmap_set_value(&marks, start, LONE_IS_NEWS);
    else if (end - start == page_size() && !is_locked(start) && !syscall(SYS_mlock, start, size))
        spanmap_set_value(&marks, start, LONE_IS_LOCKED);
}

bool page_mark_overlaps(uintptr_t start, uintptr_t end)
{
    return spanmap_overlap(&marks, start, end, &(struct span){0});
}

void page_mark_clear(uintptr_t start, size_t size)
{
    struct span mark;

    if (!page_mark_overlaps(start, start + size))
        return;

    HOLD(LOCK_PAGE_MARKS);
    while (spanmap_overlap(&marks, start, start + size, &mark)) {
        uintptr_t first = page_down(mark.start);
        uintptr_t last = page_down(mark.end - 1);

        spanmap_remove(&marks, mark.start);
        if (mark.value == LONE_IS_LOCKED)
            syscall(SYS_munlock, first, page_size());
        first += page_mark_overlaps(first, first + page_size()) ? page_size() : 0;
        last += page_mark_overlaps(last, last + page_size()) ? 0 : page_size();
        if (first < last)
            advise(first, last, MADV_NORMAL);
    }
}
