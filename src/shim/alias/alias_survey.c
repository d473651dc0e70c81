#include "shim/alias/alias_survey.h"

#include "os/fault.h"
#include "os/pages.h"
#include "shim/alias/route.h"
#include "shim/mirror/merge.h"
#include "util/lock.h"

enum {
    LOOKS = 64
};

struct sample {
    uintptr_t host, pinned;
    bool differs;
};

/* Two views of a word can differ while it is being written, but never steadily. */
UNCHECKED static void compare_line(void *data)
{
    struct sample *sample = data;

    for (size_t at = 0; at < MERGE_LINE && !sample->differs; at += sizeof(uint64_t)) {
        const volatile uint64_t *host = (uint64_t *)(sample->host + at);
        const volatile uint64_t *pinned = (uint64_t *)(sample->pinned + at);
        uint64_t ours = *pinned;
        uint64_t theirs = *host;
        sample->differs = ours != theirs;
        for (int look = 0; look < LOOKS && sample->differs; look++)
            sample->differs = *pinned == ours && *host == theirs;
    }
}

static bool holds_other_bytes(const struct alias *alias, uintptr_t address, size_t offset)
{
    struct sample sample = {address, alias->pinned + offset, false};
    struct fault_scope scope;
    struct fault fault;

    fault_scope_open(&scope);
    fault_try(compare_line, &sample, &fault);
    fault_scope_close(&scope);
    return sample.differs;
}

static bool maps_block(const struct alias *alias, const struct vma *vma)
{
    return vma->shared && vma->inode == alias->identity.inode &&
           vma->device == alias->identity.device;
}

static bool is_in_place(const struct alias *alias, const struct vma *vma)
{
    return maps_block(alias, vma) && vma->start - vma->offset == alias->start - alias->file_offset;
}

/* The driver's own mappings start before the alias does: an exclusive lease sees to that. */
static bool could_be_stray(const struct alias *alias, const struct vma *vma)
{
    return maps_block(alias, vma) && !is_in_place(alias, vma) &&
           vma->offset - alias->file_offset < alias->size &&
           vma->start - vma->offset != alias->pinned - alias->file_offset;
}

/* Where every buffer has the same inode, the other aliases look like moved pages of this one. */
bool alias_is_stray(const struct alias *alias, const struct vma *vma, struct link *all)
{
    const struct alias *other;

    if (!could_be_stray(alias, vma))
        return false;
    FOR_EACH (other, route_inode_is_shared(vma) ? all : NULL, link)
        if (is_in_place(other, vma) && vma->start - other->start < other->size)
            return false;
    return true;
}

size_t alias_add_run(struct alias *alias, uintptr_t start, size_t offset, uintptr_t end,
                     int protection)
{
    struct run run = {start, offset, min_size(end - start, alias->size - offset), protection};
    size_t place = alias->run_count;

    if (offset < alias->restored || place == alias->size / page_size())
        return 0;
    for (; place && alias->runs[place - 1].offset > offset; place--)
        alias->runs[place] = alias->runs[place - 1];
    alias->runs[place] = run;
    alias->run_count++;
    return run.size;
}

/* Pages that are missing from their place may have been moved by mremap. */
bool alias_survey(struct alias *alias, struct link *all)
{
    uintptr_t from = alias->start + alias->restored;
    size_t missing = alias->size - alias->restored;
    struct vma_reader reader;
    struct vma vma;

    alias->run_count = 0;
    alias->has_strays = false;
    vma_open(&reader, from, alias->start + alias->size);
    while (vma_next(&reader, &vma)) {
        uintptr_t start = max_size(vma.start, from);
        if (is_in_place(alias, &vma) &&
            !(route_inode_is_shared(&vma) && holds_other_bytes(alias, start, start - alias->start)))
            missing -= alias_add_run(alias, start, start - alias->start, vma.end, vma.protection);
    }
    alias->proved = vma_close(&reader);
    if (!alias->proved || !missing)
        return alias->proved;

    vma_open(&reader, 0, UINTPTR_MAX);
    while (vma_next(&reader, &vma)) {
        if (!alias_is_stray(alias, &vma, all))
            continue;
        if (route_inode_is_shared(&vma))
            alias->has_strays = true;
        else
            alias_add_run(alias, vma.start, vma.offset - alias->file_offset, vma.end,
                          vma.protection);
    }
    return alias->proved = vma_close(&reader);
}

/* Two views of one page agree, so the kernel is seldom asked. */
bool alias_still_at(const struct alias *alias, uintptr_t address)
{
    struct sample sample = {address, alias->pinned + (address - alias->start), false};
    struct vma_reader reader;
    struct fault fault;
    struct vma vma;

    if (fault_try(compare_line, &sample, &fault) &&
        (!sample.differs || route_inode_is_shared(&alias->identity)))
        return !sample.differs;

    DEFER_CANCELLATION();
    vma_open(&reader, address, address + 1);
    bool ours = vma_next(&reader, &vma) && is_in_place(alias, &vma);
    return !vma_close(&reader) || ours;
}
