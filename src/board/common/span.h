/* Sets of byte ranges that do not overlap, searched in O(log n). The owner of a set locks it. */
#ifndef PINSHIM_BOARD_SPAN_H
#define PINSHIM_BOARD_SPAN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Never empty, and never past the end of the address space. */
struct span {
    uintptr_t start;
    size_t size;
};

struct span_set {
    void *root;
    size_t count, bytes;
};

/* Any member that shares a byte with the range. */
struct span *span_find(const struct span_set *set, uintptr_t start, size_t size);

/* False if the span overlaps a member, or memory ran out. The set keeps the pointer. */
bool span_add(struct span_set *set, struct span *span);

/* Does nothing if the span is not a member. */
void span_remove(struct span_set *set, struct span *span);

#endif
