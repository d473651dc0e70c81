/* Reads this process's mappings. A reader lives on its caller's stack; nothing is shared. */
#ifndef PINSHIM_OS_VMA_H
#define PINSHIM_OS_VMA_H

#include "os/lines.h"

#include <stdint.h>
#include <sys/types.h>

struct vma {
    uintptr_t start, end;
    uint64_t offset, inode;
    dev_t device;
    int protection;
    bool shared;
    char name[48]; /* its start */
};

struct vma_reader {
    struct lines lines;
    uintptr_t at, end;
    bool by_text, any;
};

/* Yields, in order and uncut, each mapping that overlaps [start, end). */
void vma_open(struct vma_reader *reader, uintptr_t start, uintptr_t end);
bool vma_next(struct vma_reader *reader, struct vma *vma);
/* False if the mappings could not be read, in which case some may have been missed. */
bool vma_close(struct vma_reader *reader);

bool vma_at(uintptr_t address, struct vma *vma);

static inline bool vma_is_anonymous(const struct vma *vma)
{
    return !vma->shared && !vma->inode;
}

/* Whether part of [start, end) is unmapped, or lacks a flag as smaps spells it (" sr"). Slow. */
bool vma_flag_missing(uintptr_t start, uintptr_t end, const char *flag);

#endif
