/* The record of an alias, and the address space that it keeps. LOCK_ALIASES guards every record. */
#ifndef PINSHIM_ALIAS_RECORD_H
#define PINSHIM_ALIAS_RECORD_H

#include "os/child_copy.h"
#include "shim/alias/view.h"
#include "shim/pinned/pool.h"

/* Offsets into an alias. */
struct extent {
    size_t start, end;
};

/* What one move swapped. It lies within one mapping, both of the program's and of ours. */
struct slice {
    size_t end; /* as an offset */
    bool was_locked;
};

/* Part of a slice as it is mapped now: the program may unmap, protect or move any page. */
struct piece {
    uintptr_t start;
    size_t offset, size;
    int protection;
    const struct slice *slice;
    struct child_copy for_child;
};

/*
 * The program's own mapping is moved aside, to `original_pages`, and emptied. Moved back, it has
 * all its advice still, and merges with its old neighbours; a forked child gets it too. So neither
 * unregister nor fork needs new address space. A record is not on the heap, which may lie in an
 * alias that was freed.
 */
struct alias {
    SLIST_ENTRY(alias) link;
    size_t slot;
    atomic_size_t users; /* ranges; 0 once its end has been put off */
    struct lease lease;  /* of the range that it was made for */

    uintptr_t start, pinned, original_pages;
    /* What is left of it, and of `original_pages`, lies between these two offsets. */
    size_t returned, size;
    size_t planned_size;
    bool is_trimmed;  /* the address space between `size` and `planned_size` is given up */
    bool keeps_pages; /* `original_pages` is not emptied */
    bool has_file;    /* emptied, some of `original_pages` show a file, which may be cut short */
    struct view view;
    /* A mapping of the block that outlives its context, where only a marker can tell it. Or 0. */
    uintptr_t proof_view;

    const char *obstacle; /* what stopped the last swap */
    const char *holder;   /* the same, if the kernel holds its pages; else NULL */
    bool is_surely_held;  /* the holder has named these pages, so other aliases may be free */
    bool is_mapped_twice; /* by the program, so the block is never free */

    size_t slice_count, piece_count;
    struct slice *slices;
    struct piece pieces[]; /* by offset */
};

/* For whole pages. The alias starts empty, and grows with each swap. */
struct alias *record_create(uintptr_t start, uintptr_t pinned, size_t size);
/* When it can grow no more. The next `gone` bytes of `original_pages` are unmapped already. */
void record_trim(struct alias *alias, size_t gone);
void record_destroy(struct alias *alias);

/* Frees the original pages of the slices from this one on, unless they are to be kept. */
void record_empty_original_pages(struct alias *alias, size_t first_slice);

#endif
