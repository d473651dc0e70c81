/*
 * The record of an alias, and the search for the pages that still map its block. The lock in
 * alias.c guards the records.
 */
#ifndef PINSHIM_ALIAS_ALIAS_SURVEY_H
#define PINSHIM_ALIAS_ALIAS_SURVEY_H

#include "os/vma.h"
#include "shim/alias/alias.h"

/* Pages that map the block today: the program may have unmapped, protected or moved some. */
struct run {
    uintptr_t start;
    size_t offset, size;
    int protection;
};

/*
 * `home` is untouched address space, reserved at the start so that neither fork nor unregister
 * can fail for want of it. Its pages become the child's copy, or the program's pages again.
 * The record follows it, not on the heap, which may itself lie in an alias that was freed.
 */
struct alias {
    struct link link;
    uintptr_t start, pinned, home;
    size_t size, record_size;
    size_t restored; /* this much of `home` is gone */
    int protection;
    struct vma identity;
    uint64_t file_offset;

    bool put_off;
    struct lease lease; /* held while put off */

    bool proved; /* the runs come from the kernel's list of mappings */
    bool has_strays;
    size_t run_count;
    struct run runs[]; /* by offset */
};

/* Finds the runs of one among `all` the aliases. False if the mappings cannot be read. */
bool alias_survey(struct alias *alias, struct link *all);
/* Whether a mapping may hold pages of the alias that the program has moved. */
bool alias_is_stray(const struct alias *alias, const struct vma *vma, struct link *all);
/* Notes that the pages from `start` to `end` map the alias from `offset` on. Returns their size. */
size_t alias_add_run(struct alias *alias, uintptr_t start, size_t offset, uintptr_t end,
                     int protection);

#endif
