#include "shim/alias/malloc_chunk.h"

#include "os/fault.h"
#include "os/pages.h"
#include "os/symbols.h"
#include "os/vma.h"
#include "util/page_mark.h"

#include <string.h>

/* What glibc puts just before such a buffer. An aligned one has another at its mapping's start. */
struct header {
    size_t lead; /* from the mapping's start to this header */
    size_t size; /* from this header to the mapping's end, with flags in the low bits */
};
enum {
    FLAGS = 15,
    IS_MMAPPED = 2,
    MOST_OVERHEAD = 64 /* what glibc adds to a request, besides its alignment */
};

struct inspection {
    uintptr_t start, end;
    struct page_span pages;
};

UNCHECKED static bool is_header(uintptr_t address, uintptr_t range_end)
{
    const struct header *header = (const struct header *)address;

    if (address % sizeof *header || (header->size & FLAGS) != IS_MMAPPED)
        return false;
    uintptr_t start = address - header->lead;
    uintptr_t end = address + header->size - IS_MMAPPED;
    return !((start | end) % page_size()) && start <= address && range_end <= end &&
           pages_are_mapped(start, end);
}

/* Padding is zeros, after a word or more of one byte under MALLOC_PERTURB_. A count is not. */
UNCHECKED static bool is_blank(uintptr_t start, uintptr_t end)
{
    const volatile char *bytes = (const volatile char *)start;
    size_t size = end > start ? end - start : 0;
    size_t at = 0;

    while (at < size && bytes[at] == bytes[0])
        at++;
    if (at < min_size(size, sizeof(long)))
        at = 0;
    while (at < size && !bytes[at])
        at++;
    return at == size;
}

/* A range that ends sooner than glibc's padding can explain is one slice of several. */
static bool fills_mapping(uintptr_t buffer, uintptr_t range_end, size_t mapping_size)
{
    size_t padding = mapping_size - (range_end - buffer);
    size_t alignment = buffer & -buffer;

    while (alignment > padding)
        alignment /= 2;
    return padding < alignment + page_size() + MOST_OVERHEAD;
}

UNCHECKED static void inspect(void *data)
{
    struct inspection *range = data;
    uintptr_t first_page = page_down(range->start);
    uintptr_t address = range->start - sizeof(struct header);

    /* Zeros between the header and the range may be a lock or a count, which needs atomics. */
    if (!is_header(address, range->end))
        return;

    const struct header *header = (const struct header *)address;
    if (is_blank(max_size(first_page, address - header->lead + sizeof *header), address))
        range->pages.start = first_page;
    if (fills_mapping(range->start, range->end, header->lead + header->size - IS_MMAPPED) &&
        is_blank(range->end, page_up(range->end)))
        range->pages.end = page_up(range->end);
}

static bool allocator_is_glibc(void)
{
    return symbols_in_library("", "malloc") == symbols_in_library("libc.so", "malloc");
}

struct page_span malloc_chunk_own_pages(uintptr_t start, uintptr_t end)
{
    const struct page_span inner = {page_up(start), page_down(end)};
    struct inspection range = {start, end, inner};
    struct fault_scope scope;
    struct fault fault;
    struct vma vma;

    if (!((start | end) % page_size()) || !vma_at(start - sizeof(struct header), &vma) ||
        !vma_is_anonymous(&vma) || vma.protection != READ_WRITE || !strcmp(vma.name, "[heap]"))
        return inner;
    fault_scope_open(&scope);
    fault_try(inspect, &range, &fault);
    fault_scope_close(&scope);
    /* Another range's bytes may be zeros too. Its mirror uses atomics, and its mark would go. */
    if (page_mark_overlaps(range.pages.start, start))
        range.pages.start = inner.start;
    if (page_mark_overlaps(end, range.pages.end))
        range.pages.end = inner.end;
    return memcmp(&range.pages, &inner, sizeof inner) != 0 && allocator_is_glibc() ? range.pages
                                                                                   : inner;
}
