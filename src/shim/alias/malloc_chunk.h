/* Recognises a buffer that glibc's malloc has given a mapping of its own. No state. */
#ifndef PINSHIM_ALIAS_MALLOC_CHUNK_H
#define PINSHIM_ALIAS_MALLOC_CHUNK_H

#include "os/basics.h"

struct page_span {
    uintptr_t start, end;
};

/*
 * The whole pages in a range, and each partial page at its ends whose other bytes are only such a
 * buffer's header and padding. Any other neighbour may take atomics, which pinned memory may not.
 */
struct page_span malloc_chunk_own_pages(uintptr_t start, uintptr_t end);

#endif
