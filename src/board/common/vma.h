/* What the kernel has mapped under a range, found without touching it. No state. */
#ifndef PINSHIM_BOARD_VMA_H
#define PINSHIM_BOARD_VMA_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    VMA_READ = 1,
    VMA_WRITE = 2,
    VMA_EXECUTE = 4,
    VMA_SHARED = 8
};

struct vma {
    uintptr_t start, end;
    unsigned flags;
    char name[PATH_MAX];
};

/* False for a hole, or if /proc cannot be read. Allocates nothing, and keeps errno. */
bool vma_find(uintptr_t address, struct vma *vma);

struct vma_survey {
    unsigned count;
    bool hole, unreadable, read_only;
    bool shared;    /* some part is a shared mapping */
    bool disk_file; /* some part is a writable shared mapping of a file that is written back */
    bool device;    /* some part maps a device, not pages of memory */
};

/* False if /proc cannot be read. */
bool vma_survey(uintptr_t start, size_t size, struct vma_survey *survey);

#endif
