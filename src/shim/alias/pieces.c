#include "shim/alias/pieces.h"

#include "os/fault.h"
#include "os/lock.h"
#include "os/pages.h"
#include "shim/alias/alias.h"

#include <errno.h>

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

UNCHECKED static bool shows(uintptr_t theirs, volatile uint64_t *ours, uint64_t word)
{
    uint64_t seen;

    *ours = word;
    if (pages_peek(&seen, theirs, sizeof seen))
        return seen == word;
    return errno != EFAULT && *(volatile uint64_t *)theirs == word;
}

/* Only our own block is written. The second look puts its word back. */
UNCHECKED static bool shows_marker(const struct vma *vma, uintptr_t theirs, volatile uint64_t *ours)
{
    bool hidden = !(vma->protection & PROT_READ);
    uint64_t word = *ours;

    if (hidden)
        mprotect((void *)vma->start, vma->end - vma->start, PROT_READ);
    bool changed = shows(theirs, ours, ~word);
    bool changed_back = shows(theirs, ours, word);
    if (hidden)
        mprotect((void *)vma->start, vma->end - vma->start, vma->protection);
    return changed && changed_back;
}

/* Where the alias's first byte would be, if this mapping were part of it; 0 for another file's. */
static uintptr_t origin(const struct alias *alias, const struct vma *vma)
{
    bool same_file = vma->shared && vma->inode == alias->view.file.inode &&
                     vma->device == alias->view.file.device;

    return same_file ? vma->start - vma->offset + alias->view.file_offset : 0;
}

/* The driver's own mappings start before the alias does: an exclusive lease sees to that. */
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

/* Two views of one page agree, so the kernel is seldom asked. */
bool alias_still_at(const struct alias *alias, uintptr_t address)
{
    struct sample sample = {(uint64_t *)address,
                            (uint64_t *)(alias->pinned + (address - alias->start)), false};
    struct vma_reader reader;
    struct fault fault;
    struct vma vma;

    if (fault_try(compare_sample, &sample, &fault) && (!sample.differs || alias->proof_view))
        return !sample.differs;

    DEFER_CANCELLATION();
    vma_open(&reader, address, address + 1);
    bool ours = vma_next(&reader, &vma) && origin(alias, &vma) == alias->start;
    return !vma_close(&reader) || ours;
}
