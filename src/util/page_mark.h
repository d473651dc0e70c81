/*
 * Tells whether pages are still the ones that were registered, or were unmapped since and perhaps
 * replaced. The mark is MADV_SEQUENTIAL, a hint that a later mmap there does not inherit, and that
 * needs no privilege and no quota. LOCK_PAGE_MARKS guards the marks.
 */
#ifndef PINSHIM_UTIL_PAGE_MARK_H
#define PINSHIM_UTIL_PAGE_MARK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* For a whole range, and again whenever the shim has replaced its pages. It may set no mark. */
void page_mark_set(uintptr_t start, size_t size);
/* Removes the whole mark of each range that has a byte among these. */
void page_mark_clear(uintptr_t start, size_t size);
/* Whether a marked range has one of these bytes. */
bool page_mark_overlaps(uintptr_t start, uintptr_t end);
/*
 * How many of these bytes of one range, from the first, lie in its own pages. Where it has no mark,
 * all do. It makes three to six system calls: ask only before a write.
 */
size_t page_mark_intact(uintptr_t start, size_t size);

#endif
