#include "os/child_copy.h"

#include "os/fault.h"
#include "os/pages.h"
#include "os/signal_mask.h"
#include "os/vma.h"

#include <unistd.h>

static THREAD_LOCAL struct {
    SLIST_HEAD(, child_copy) copies;
    uint64_t mask;
    pid_t parent; /* 0 once the copies are in place */
} forking;

static void fill(void *data)
{
    const struct child_copy *copy = data;

    pages_populate(copy->copy, copy->size);
    pages_copy(copy->copy, copy->start, copy->size);
}

void child_copy_add(struct child_copy *copy)
{
    bool hidden = !(copy->protection & PROT_READ);
    struct fault_scope scope;
    struct fault fault;

    if (hidden)
        mprotect((void *)copy->start, copy->size, copy->protection | PROT_READ);
    fault_scope_open(&scope);
    fault_try(fill, copy, &fault);
    fault_scope_close(&scope);
    if (hidden)
        mprotect((void *)copy->start, copy->size, copy->protection);
    SLIST_INSERT_HEAD(&forking.copies, copy, link);
}

/* The record follows the pages, since the heap may be among what the child lacks. */
static bool take_one(uintptr_t start, size_t size, int protection, bool is_guess)
{
    uintptr_t pages = pages_map(size + page_size(), READ_WRITE);

    if (!pages)
        return false;
    struct child_copy *copy = (struct child_copy *)(pages + size);
    *copy = (struct child_copy){.start = start,
                                .copy = pages,
                                .size = size,
                                .protection = protection,
                                .is_guess = is_guess,
                                .is_ours = true};
    child_copy_add(copy);
    return true;
}

bool child_copy_take(uintptr_t start, size_t size)
{
    uintptr_t end = start + size;
    struct vma_reader reader;
    struct vma vma;
    bool whole = true;

    vma_open(&reader, start, end);
    for (; vma_next(&reader, &vma); start = min_size(vma.end, end)) {
        uintptr_t from = max_size(vma.start, start);
        whole &= take_one(from, min_size(vma.end, end) - from, vma.protection, false);
    }
    if (!vma_close(&reader) && start < end)
        whole &= take_one(start, end - start, READ_WRITE, true);
    return whole;
}

static void put_in_place(const struct child_copy *copy)
{
    if ((copy->is_guess && pages_are_mapped(copy->start, copy->start + 1)) ||
        !pages_are_mapped(copy->copy, copy->copy + copy->size))
        return;
    pages_install(copy->start, copy->copy, copy->size, copy->protection);
}

/* glibc resets every FILE before it calls the first handler, and one may lie in a copy's place. */
static bool mend_child(void)
{
    const struct child_copy *copy;

    if (!forking.parent || forking.parent == getpid())
        return false;
    forking.parent = 0;
    SLIST_FOREACH (copy, &forking.copies, link)
        put_in_place(copy);
    return true;
}

void child_copies_fork(enum fork_step step)
{
    if (SLIST_EMPTY(&forking.copies))
        return;
    if (step == FORK_PREPARE) {
        /* The program's handlers must wait until the child is whole. */
        forking.mask = signal_mask_defer_handlers();
        forking.parent = getpid();
        fault_handler_ensure();
        fault_set_remedy(mend_child);
        return;
    }

    mend_child();
    fault_set_remedy(NULL);
    for (struct child_copy *copy; (copy = SLIST_FIRST(&forking.copies));) {
        SLIST_REMOVE_HEAD(&forking.copies, link);
        if (copy->is_ours)
            pages_unmap(copy->copy, copy->size + page_size());
    }
    signal_mask_set(forking.mask);
}
