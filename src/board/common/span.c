#include "board/common/span.h"

#include <search.h>

static int compare(const void *left, const void *right)
{
    const struct span *a = left, *b = right;
    if (a->start < b->start)
        return b->start - a->start >= a->size ? -1 : 0;
    return a->start - b->start >= b->size ? 1 : 0;
}

struct span *span_find(const struct span_set *set, uintptr_t start, size_t size)
{
    struct span key = {start, size};
    struct span **found = tfind(&key, &set->root, compare);
    return found ? *found : NULL;
}

bool span_add(struct span_set *set, struct span *span)
{
    struct span **slot = tsearch(span, &set->root, compare);
    if (!slot || *slot != span)
        return false;
    set->count++;
    set->bytes += span->size;
    return true;
}

void span_remove(struct span_set *set, struct span *span)
{
    if (span_find(set, span->start, 1) != span)
        return;
    tdelete(span, &set->root, compare);
    set->count--;
    set->bytes -= span->size;
}
