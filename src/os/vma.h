/* Reads this process's mappings. All state is the calling thread's, so there is no lock. */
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
    char name[48]; /* cut to fit */
};

struct maps_file {
    struct lines lines;
    bool is_open, has_lines;
};

struct vma_scope {
    struct vma_scope *outer;
    struct vma_list *list;
};
struct vma_scope vma_scope_begin(struct vma_scope *scope);
void vma_scope_end(struct vma_scope *scope);

/*
 * The kernel gives the list only from its top, which takes milliseconds beside thousands of
 * mappings. For the rest of the block, this thread's readers share one reading, which the first of
 * them starts. They may miss later changes; a scope within this one reads anew.
 */
#define READ_MAPPINGS_ONCE()                                              \
    struct vma_scope vma_scope_ __attribute__((cleanup(vma_scope_end))) = \
        vma_scope_begin(&vma_scope_)

/* For a thread that changes the mappings: each of its scopes reads anew. */
void vma_forget(void);

struct vma_reader {
    struct vma_scope *scope;
    struct maps_file file; /* if there is no scope */
    uintptr_t at, end;
    bool failed;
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
