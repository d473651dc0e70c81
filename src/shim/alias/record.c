#include "shim/alias/record.h"

#include "os/pages.h"
#include "util/size.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#define HUGE_PAGE (2 * MIB)

static size_t record_size(size_t size)
{
    return page_up(sizeof(struct alias) +
                   size / page_size() * (sizeof(struct piece) + sizeof(struct slice)));
}

/* Huge pages move whole only between addresses that are alike. */
static uintptr_t reserve_like(uintptr_t like, size_t size)
{
    size_t slack = size < HUGE_PAGE ? 0 : HUGE_PAGE;
    uintptr_t space = pages_map(size + slack, PROT_NONE);

    if (!space || !slack)
        return space;
    size_t before = (like - space) % HUGE_PAGE;
    pages_unmap(space, before);
    pages_unmap(space + before + size, slack - before);
    return space + before;
}

struct alias *record_create(uintptr_t start, uintptr_t pinned, size_t size)
{
    uintptr_t original_pages = reserve_like(start, size);
    uintptr_t record = pages_map(record_size(size), READ_WRITE);

    if (!original_pages || !record) {
        pages_unmap(original_pages, size);
        pages_unmap(record, record_size(size));
        return NULL;
    }
    /* Little of it is ever touched. */
    pages_advise(record, record + record_size(size), MADV_NOHUGEPAGE);

    struct alias *alias = (struct alias *)record;
    *alias = (struct alias){.start = start,
                            .pinned = pinned,
                            .original_pages = original_pages,
                            .users = 1,
                            .planned_size = size,
                            .slices = (struct slice *)&alias->pieces[size / page_size()]};
    return alias;
}

/* Never twice, even if the helper is killed here: the addresses may be another's by then. */
void record_trim(struct alias *alias, size_t gone)
{
    size_t unused = alias->planned_size - alias->size;

    if (alias->is_trimmed)
        return;
    alias->is_trimmed = true;
    pages_unmap(alias->original_pages + alias->size + gone, unused - gone);
    pages_unmap(alias->view.address + alias->size, unused);
}

void record_destroy(struct alias *alias)
{
    pages_unmap(alias->original_pages + alias->returned, alias->size - alias->returned);
    pages_unmap(alias->proof_view, alias->planned_size);
    pages_unmap((uintptr_t)alias, record_size(alias->planned_size));
}

/* Not by madvise, which is the shim's own and would come back for the lock. */
static bool empty(uintptr_t start, uintptr_t end)
{
    return !syscall(SYS_madvise, start, end - start, (long)MADV_DONTNEED);
}

void record_empty_original_pages(struct alias *alias, size_t first_slice)
{
    for (size_t i = first_slice; i < alias->slice_count && !alias->keeps_pages; i++) {
        struct slice *slice = &alias->slices[i];
        uintptr_t start = alias->original_pages + max_size(i ? slice[-1].end : 0, alias->returned);
        uintptr_t end = alias->original_pages + min_size(slice->end, alias->size);

        /* EINVAL means that the pages are locked. */
        if (start >= end || empty(start, end) || errno != EINVAL)
            continue;
        slice->was_locked = true;
        syscall(SYS_munlock, start, end - start);
        empty(start, end);
    }
}
