#include "shim/alias/pieces.h"

#include "os/fault.h"
#include "os/lock.h"
#include "os/pages.h"
#include "shim/alias/alias.h"

enum {
    SAMPLE_WORDS = 8,
    LOOKS = 64
};

struct sample {
    const volatile uint64_t *theirs, *ours;
    bool differs;
};

/* Two views of a word can differ while it is being written, but never steadily. */
UNCHECKED static void compare_sample(void *data)
{
    struct sample *sample = data;

    for (size_t i = 0; i < SAMPLE_WORDS && !sample->differs; i++) {
        uint64_t ours = sample->ours[i];
        uint64_t theirs = sample->theirs[i];
        sample->differs = ours != theirs;
        for (int look = 0; look < LOOKS && sample->differs; look++)
            sample->differs = sample->ours[i] == ours && sample->theirs[i] == theirs;
    }
}

static bool has_same_bytes(uintptr_t theirs, uintptr_t ours)
{
    struct sample sample = {(uint64_t *)theirs, (uint64_t *)ours, false};
    struct fault_scope scope;
    struct fault fault;

    fault_scope_open(&scope);
    fault_try(compare_sample, &sample, &fault);
    fault_scope_close(&scope);
    return !sample.differs;
}

static volatile struct {
    volatile uint64_t *place; /* NULL if no marker is set */
    uint64_t word;            /* what belongs there */
    uintptr_t start, end;     /* the mapping that is asked, which is readable meanwhile */
    int protection;
} marker;

UNCHECKED void pieces_remove_marker(void)
{
    if (!marker.place)
        return;
    if (*marker.place == ~marker.word)
        *marker.place = marker.word;
    if (!(marker.protection & PROT_READ))
        mprotect((void *)marker.start, marker.end - marker.start, marker.protection);
    marker.place = NULL;
}

/* No call comes while a marker is set: if the helper were killed there, threads would read it. */
UNCHECKED static bool shows(uintptr_t theirs, uint64_t word)
{
    *marker.place = word;
    __sync_synchronize();
    return *(const volatile uint64_t *)theirs == word;
}

/* Only our own block is written: the mapping may be a camera's buffer. */
UNCHECKED static bool shows_marker(const struct vma *vma, uintptr_t theirs, volatile uint64_t *ours)
{
    marker.word = *ours;
    marker.start = vma->start;
    marker.end = vma->end;
    marker.protection = vma->protection;
    marker.place = ours;
    if (!(vma->protection & PROT_READ))
        mprotect((void *)vma->start, vma->end - vma->start, PROT_READ);

    bool is_ours = pages_are_readable(theirs, sizeof *ours) && shows(theirs, ~marker.word) &&
                   shows(theirs, marker.word);
    pieces_remove_marker();
    return is_ours;
}

/* Where the alias's first byte would be, if this mapping were part of it; 0 for another file's. */
static uintptr_t origin(const struct alias *alias, const struct vma *vma)
{
    bool same_file = vma->shared && vma->inode == alias->view.file.inode &&
                     vma->device == alias->view.file.device;

    return same_file ? vma->start - vma->offset + alias->view.file_offset : 0;
}

/* The driver's own mapping of the block starts a page or more before the alias's first byte. */
static bool may_have_moved(const struct alias *alias, const struct vma *vma)
{
    uintptr_t from = origin(alias, vma);

    return from && from != alias->start && from != alias->pinned && from != alias->proof_view &&
           vma->start - from < alias->size;
}

static void insert(struct alias *alias, struct piece piece)
{
    size_t place = alias->piece_count;

    if (piece.offset < alias->returned || place == alias->size / page_size()) {
        alias->is_mapped_twice = true;
        return;
    }
    for (; place && alias->pieces[place - 1].offset > piece.offset; place--)
        alias->pieces[place] = alias->pieces[place - 1];
    alias->pieces[place] = piece;
    alias->piece_count++;
}

/* Notes that the alias's bytes from `offset` to `end` are at `from` + `offset`. */
static void add(struct alias *alias, uintptr_t from, size_t offset, size_t end, int protection)
{
    for (const struct slice *slice = alias->slices; offset < end; slice++) {
        if (slice->end <= offset)
            continue;
        size_t size = min_size(slice->end, end) - offset;
        insert(alias, (struct piece){.start = from + offset,
                                     .offset = offset,
                                     .size = size,
                                     .protection = protection,
                                     .slice = slice});
        offset += size;
    }
}

/* Returns how many bytes it has added. */
static size_t add_if_proved(struct alias *alias, const struct vma *vma, uintptr_t start,
                            enum proof proof)
{
    uintptr_t from = origin(alias, vma);
    size_t offset = start - from;
    size_t end = min_size(vma->end - from, alias->size);
    uintptr_t ours = alias->proof_view + offset;

    if (alias->proof_view && !(proof == PROOF_BY_MARKER ? shows_marker(vma, start, (uint64_t *)ours)
                                                        : has_same_bytes(start, ours)))
        return 0;
    add(alias, from, offset, end, vma->protection);
    return end - offset;
}

bool pieces_find(struct alias *alias, enum proof proof)
{
    uintptr_t start = alias->start + alias->returned;
    size_t missing = alias->size - alias->returned;
    struct vma_reader reader;
    struct vma vma;

    alias->piece_count = 0;
    vma_open(&reader, start, alias->start + alias->size);
    while (vma_next(&reader, &vma))
        if (origin(alias, &vma) == alias->start)
            missing -= add_if_proved(alias, &vma, max_size(vma.start, start), proof);
    if (!vma_close(&reader))
        return false;
    if (!missing || (alias->proof_view && proof == PROOF_BY_COMPARING))
        return true;

    /* The rest was unmapped, or moved by mremap. */
    vma_open(&reader, 0, UINTPTR_MAX);
    while (vma_next(&reader, &vma))
        if (may_have_moved(alias, &vma))
            add_if_proved(alias, &vma, vma.start, proof);
    return vma_close(&reader);
}

void pieces_guess(struct alias *alias)
{
    alias->piece_count = 0;
    add(alias, alias->start, alias->returned, alias->size, READ_WRITE);
}

struct refill {
    uintptr_t to, from; /* `from` is 0 for zeros */
    size_t size;
};

static void refill(void *data)
{
    const struct refill *pages = data;

    if (pages->from)
        pages_copy(pages->to, pages->from, pages->size);
    else
        pages_zero(pages->to, pages->size);
}

void pieces_discard(struct alias *alias, uintptr_t start, uintptr_t end)
{
    struct fault_scope scope;
    struct fault fault;

    if (!pieces_find(alias, PROOF_BY_COMPARING))
        return;
    fault_scope_open(&scope);
    for (size_t i = 0; i < alias->piece_count; i++) {
        const struct piece *piece = &alias->pieces[i];
        uintptr_t first = max_size(start, piece->start);
        uintptr_t last = min_size(end, piece->start + piece->size);
        uintptr_t original = alias->original_pages + piece->offset + (first - piece->start);
        bool is_protected = !(piece->protection & PROT_WRITE);

        if (first >= last || (is_protected && mprotect((void *)first, last - first, READ_WRITE)))
            continue;
        fault_try(refill, &(struct refill){first, alias->has_file ? original : 0, last - first},
                  &fault);
        if (is_protected)
            mprotect((void *)first, last - first, piece->protection);
    }
    fault_scope_close(&scope);
}

/* Two views of one page agree, so the list of mappings is seldom needed. */
bool alias_still_at(const struct alias *alias, uintptr_t address)
{
    struct sample sample = {(uint64_t *)address,
                            (uint64_t *)(alias->pinned + (address - alias->start)), false};
    struct vma_reader reader;
    struct fault fault;
    struct vma vma;

    if (fault_try(compare_sample, &sample, &fault) && (!sample.differs || alias->proof_view))
        return !sample.differs;
    if (!pages_are_mapped(address, address + 1))
        return false;

    DEFER_CANCELLATION();
    vma_open(&reader, address, address + 1);
    bool ours = vma_next(&reader, &vma) && origin(alias, &vma) == alias->start;
    return !vma_close(&reader) || ours;
}
